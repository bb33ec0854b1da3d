package state

import (
	"slices"
	"time"

	"torpor/internal/core/fault"
)

// Found gives a new cluster its identity.
type Found struct{ ClusterID string }

func (cmd Found) apply(tx *txn) error {
	if tx.meta.ClusterID != "" && tx.meta.ClusterID != cmd.ClusterID {
		return fault.New(fault.Conflict, "this is cluster %s, not %s", tx.meta.ClusterID, cmd.ClusterID)
	}
	tx.meta.ClusterID = cmd.ClusterID
	return nil
}

// Invite is the stored form of a join token.
type Invite struct {
	// Hash is the SHA-256 of the token's secret, in hex.
	Hash  string
	Roles []string
	// Region, if set, is the only one that the token admits to.
	Region  string
	Expires time.Time
}

// Invite returns an invitation that can still be used at the given time.
func (s *State) Invite(hash string, now time.Time) (Invite, error) {
	invite, ok := s.invites.get(hash)
	switch {
	case !ok:
		return invite, fault.New(fault.Unauthorized, "the join token has been used, or has expired; each works once, so get another with: torpor node token")
	case !now.Before(invite.Expires):
		return invite, fault.New(fault.Unauthorized, "the join token expired at %s; get another with: torpor node token", invite.Expires.Format(time.RFC3339))
	}
	return invite, nil
}

// AddInvite lets one more node join, and forgets the invitations that have expired.
type AddInvite struct{ Invite Invite }

func (cmd AddInvite) apply(tx *txn) error {
	if tx.invites.has(cmd.Invite.Hash) {
		return nil
	}
	if cmd.Invite.Region != "" {
		if _, err := tx.FindRegion(cmd.Invite.Region); err != nil {
			return err
		}
	}
	for old := range tx.invites.all() {
		if !tx.now.Before(old.Expires) {
			tx.invites.remove(old.Hash)
		}
	}
	tx.invites.put(cmd.Invite.Hash, cmd.Invite)
	return nil
}

// Enroll makes a node a member, unless it is one. Only the first needs no invitation.
type Enroll struct {
	Invite  string
	Name    string
	ID      string
	Region  string
	Roles   []string
	Key     string
	Profile Profile
}

func (cmd Enroll) apply(tx *txn) error {
	known, member := tx.NodeByID(cmd.ID)
	if member && known.Key == cmd.Key {
		return nil
	}
	if member || tx.removed.has(cmd.ID) {
		return fault.New(fault.Conflict, "this data folder has been a member before; join with an empty one")
	}
	if _, taken := tx.Node(cmd.Name); taken {
		return fault.New(fault.Taken, "another node is named %s; choose a different --name, or see: torpor node remove %[1]s", cmd.Name)
	}
	ledger := tx.MainRegion()
	if tx.NodeCount() == 0 {
		tx.meta.Home = cmd.Region
	} else if err := cmd.admit(tx); err != nil {
		return err
	}
	tx.saveNode(Node{
		Name: cmd.Name, ID: cmd.ID, Region: cmd.Region, Roles: cmd.Roles, Key: cmd.Key, Profile: cmd.Profile,
		Enrollment: tx.nextSerial(),
	})
	tx.noteLedgerMove(ledger)
	return nil
}

func (cmd Enroll) admit(tx *txn) error {
	invite, err := tx.Invite(cmd.Invite, tx.now)
	if err != nil {
		return err
	}
	for _, role := range cmd.Roles {
		if !slices.Contains(invite.Roles, role) {
			return fault.New(fault.Forbidden, "the join token does not give the role %s; get one that does with: torpor node token --roles %[1]s", role)
		}
	}
	if invite.Region != "" && invite.Region != cmd.Region {
		return fault.New(fault.Forbidden, "the join token is for the region %s, not %s", invite.Region, cmd.Region)
	}
	region, err := tx.FindRegion(cmd.Region)
	if err != nil {
		return err
	}
	if region.Migration.Phase != "" {
		return fault.New(fault.Conflict, "the region %s is changing its store; join when that is over", region.Name)
	}
	if err := tx.refuseOlderVersion(cmd.Profile); err != nil {
		return err
	}
	tx.invites.remove(invite.Hash)
	return nil
}
