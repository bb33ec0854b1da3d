package state

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/rollout"
)

// epochGap is left between a recovered host's last epoch and its next. A node
// of the old cluster may still have a number that it has not uploaded under.
const epochGap = 100

// Finding is what one region's store shows of one incarnation.
type Finding struct {
	Region      string
	Incarnation string
	// Record is nil if there is none. Buried is set if that is because of a delete.
	Record *claim.Claim
	Buried bool
	// Live is the highest epoch that has been the source, and Last the highest that has any object.
	Live, Last uint64
	// Writer is that of the newest point of the epoch WrittenIn, which is the highest that Live or Record names.
	Writer    claim.Writer
	WrittenIn uint64
}

// ByIncarnation groups findings.
func ByIncarnation(findings []Finding) (groups [][]Finding) {
	for _, f := range slices.SortedStableFunc(slices.Values(findings), func(a, b Finding) int { return strings.Compare(a.Incarnation, b.Incarnation) }) {
		if len(groups) == 0 || groups[len(groups)-1][0].Incarnation != f.Incarnation {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], f)
	}
	return groups
}

// newestRecord returns nil for a host that was deleted or never created.
func newestRecord(findings []Finding) (record *claim.Claim) {
	for _, f := range findings {
		if f.Buried {
			return nil
		}
		if f.Record != nil && (record == nil || f.Record.Version > record.Version) {
			record = f.Record
		}
	}
	return record
}

// RecoverClaim returns the claim that the findings for one incarnation add up to,
// or nil for a host that was deleted or never created. A move may have left
// data in two regions; the highest live epoch is the host's.
func (s *State) RecoverClaim(findings []Finding) *claim.Claim {
	record := newestRecord(findings)
	if record == nil {
		return nil
	}
	var home Finding
	var last uint64
	for _, f := range findings {
		if f.Live > home.Live {
			home = f
		}
		last = max(last, f.Last)
	}
	c := *record
	// A record that knows of more than the store shows makes the wake refuse, rather than start blank or old.
	if home.Live > c.Source.Epoch {
		c.Region, c.Source = home.Region, claim.Position{Epoch: home.Live, Round: 1}
	}
	var writer claim.Writer
	for _, f := range findings {
		if f.Region == c.Region && f.WrittenIn == c.Source.Epoch {
			writer = f.Writer
		}
	}
	// Later records must count as newer than what the data says.
	c.Version = max(c.Version, writer.Since)
	c = s.fitToData(c, record, writer)
	c.Attempt, c.Version = max(last, c.Source.Epoch)+epochGap, c.Version+1
	return withStrays(&c, findings)
}

// fitToData keeps a recovered host from starting an older build on data that a newer one has changed, whatever its record has missed.
func (s *State) fitToData(c claim.Claim, record *claim.Claim, writer claim.Writer) claim.Claim {
	app, _ := s.apps.get(c.App)
	wrote, known := s.buildWith(app, writer.Content, c.Pin)
	restoring, returning := record.Transition.(claim.Restoring)
	c.Transition = nil
	if returning && c.Source.Epoch != record.Source.Epoch {
		// The restore has begun its epoch, and so is over.
		record = new(*record)
		record.Transition, returning = nil, false
	}
	// A host that has run no other build needs no trial of the one that it is meant to run.
	expected := cmp.Or(c.Base(), app.Wanted(&c)).Content() == writer.Content
	switch {
	case c.Unfinished(writer):
		c = c.UndoUnfinished(writer, cmp.Or(wrote, buildid.New(writer.Content, "")))
	case returning && writer.Since <= record.Version:
		c.Transition = restoring
	case known && !expected && !record.Knows(writer):
		c.Good, c.BoundTo = wrote, buildid.ID{}
		c = c.RewriteRecord()
	}
	if _, known := s.Build(c.BoundTo); !known {
		c.BoundTo = buildid.ID{}
	} else if s.serialOf(c.Good) > s.serialOf(app.Build) {
		// The way back from the bond must not end at another build that is ahead of the app.
		c.Good = app.Build
	}
	return c
}

// Recovered returns the first state of a cluster that takes over from the one
// that s is the catalog of. Of two hosts with one name the newer wins, and orphans lists the others.
func (s *State) Recovered(clusterID string, findings []Finding, now time.Time) (recovered *State, orphans []*claim.Claim) {
	next := *s
	next.meta = Meta{
		Index: 1, ClusterID: clusterID, Serial: s.meta.Serial, Home: s.meta.Home, Revision: 1, FormerLedgers: s.meta.FormerLedgers,
		Generation: s.meta.Generation + 1, Predecessors: append(slices.Clip(s.meta.Predecessors), s.meta.ClusterID),
	}
	for region := range s.Regions() {
		main, _ := region.Route()
		next.regions.put(region.Name, Region{Name: region.Name, Store: main, Former: region.Former, Cataloged: min(region.Cataloged, 1)})
	}
	for app := range s.Apps() {
		if app.Build.IsZero() && app.Rollout.Active() {
			// Its first host may have served before the catalog heard that the build passed.
			app.Build = app.Rollout.Build
		}
		ended := rollout.Rollout{ID: app.Rollout.ID, Build: app.Build, Phase: rollout.Done, StartedAt: app.Rollout.StartedAt}
		if !app.Build.IsZero() && !app.Rollout.Build.IsZero() && !app.Rollout.Build.SameContent(app.Build) {
			// A rollback then frees the hosts that are bound to that build, and does not withdraw the app's.
			ended.Build, ended.Phase = app.Rollout.Build, rollout.RolledBack
		}
		app.Rollout = ended
		app.Beta = app.Beta.Fail("", "recovered", "the cluster was recovered while the beta ran")
		next.putApp(app)
		next.retime(app, now)
	}
	var rebuilt []*claim.Claim
	for _, of := range ByIncarnation(findings) {
		if c := next.RecoverClaim(of); c != nil {
			rebuilt = append(rebuilt, c)
		} else {
			next.leaveUnclaimed(of, now)
		}
	}
	for _, c := range uncontested(rebuilt) {
		app, err := next.App(c.App)
		rival, taken := next.Claim(c.Name)
		if err != nil || taken && rival.Serial > c.Serial {
			orphans = append(orphans, c)
			continue
		}
		if taken {
			orphans = append(orphans, rival)
			next.removeClaim(rival)
		}
		next.putClaim(next.withKnownBuilds(c, app))
		next.meta.Serial = max(next.meta.Serial, c.Serial)
	}
	return &next, orphans
}

// WithStoreAt returns a state in which the region that has the store at.ID finds it at at.URL.
func (s *State) WithStoreAt(at Store) *State {
	next := *s
	for region := range s.Regions() {
		if region.Store.ID == at.ID {
			region.Store = at
			next.regions.put(region.Name, region)
		}
	}
	return &next
}

// withKnownBuilds makes up for a record and a catalog that were written at different times.
func (s *State) withKnownBuilds(c *claim.Claim, app App) *claim.Claim {
	if _, known := s.Build(c.Pin); !known {
		c.Pin = buildid.ID{}
	}
	if _, known := s.Build(c.Good); !known {
		c.Good = buildid.ID{}
	} else if c.Good != app.Build && c.Pin.IsZero() && s.serialOf(c.Good) > s.serialOf(app.Build) {
		// The host was ahead of its app, whose build may not be able to open its data.
		c.BoundTo, c.Good = c.Good, app.Build
	}
	return c
}

func (s *State) serialOf(id buildid.ID) uint64 {
	if build, ok := s.Build(id); ok {
		return build.Serial
	}
	return 0
}

// withStrays lists the clean-up of a move between regions that the old cluster did not finish.
func withStrays(c *claim.Claim, findings []Finding) *claim.Claim {
	for _, f := range findings {
		if f.Region != c.Region {
			*c = c.RewriteRecord()
			c.Duties = append(c.Duties, claim.Duty{Kind: claim.Clear, Region: f.Region, First: 1, Last: f.Last, Since: c.Version})
		}
	}
	return c
}

func (s *State) leaveUnclaimed(findings []Finding, now time.Time) {
	f := slices.MaxFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Live, b.Live) })
	deleted := slices.ContainsFunc(findings, func(f Finding) bool { return f.Buried })
	if deleted {
		s.remains.put(f.Incarnation, Remains{Host: HostRef{Incarnation: f.Incarnation}, Region: f.Region, Deleted: true, Until: now.Add(s.longestRetention())})
	}
}

func (s *State) longestRetention() time.Duration {
	longest := lateWrites
	for build := range s.builds.all() {
		longest = max(longest, build.Config.Data.Retention)
	}
	return longest
}

// Adopt gives a claim to a host that has a record in a store, and none here.
type Adopt struct {
	// Host is the claim as its record has it, with the source epoch that the store shows.
	Host *claim.Claim
}

func (cmd Adopt) apply(tx *txn) error {
	if cmd.Host == nil {
		return fault.New(fault.Invalid, "there is no host to adopt")
	}
	if c, taken := tx.Claim(cmd.Host.Name); taken {
		return CreateHost{Host: RefOf(cmd.Host)}.clash(c)
	}
	if err := tx.notAnAlias(cmd.Host.Name); err != nil {
		return err
	}
	if remains, ok := tx.remains.get(cmd.Host.Incarnation); ok && remains.Deleted {
		return fault.New(fault.Conflict, "%s was deleted", cmd.Host.Name)
	}
	app, err := tx.App(cmd.Host.App)
	if err != nil {
		return err
	}
	if _, err := tx.FindRegion(cmd.Host.Region); err != nil {
		return err
	}
	c := shedAliases(*cmd.Host, func(alias string) bool {
		_, taken := tx.Resolve(alias)
		return taken
	})
	c.Holder, c.Serial = claim.Holder{}, tx.nextSerial()
	if _, restoring := c.Transition.(claim.Restoring); !restoring || !tx.HasRolloutRules() {
		c.Transition = nil
	}
	c = c.Without(func(d claim.Duty) bool {
		_, known := tx.Region(d.Region)
		return !known
	})
	// Any node may have a folder from the life that was forgotten.
	c.Visited = nil
	for node := range tx.Nodes() {
		if node.Is(Worker) {
			c.Visited = append(c.Visited, node.Name)
		}
	}
	if _, used := tx.hostsByKey.get(c.CreateKey); used {
		c.CreateKey = ""
	}
	tx.remains.remove(c.Incarnation)
	return tx.add(tx.withKnownBuilds(&c, app))
}
