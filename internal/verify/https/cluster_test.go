package https

import (
	"bytes"
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"torpor/internal/verify/pebble"
	"torpor/internal/verify/rig"
)

func TestEdgesShareOneOrderAnswerEachOthersChallengesAndServeWithoutAQuorum(t *testing.T) {
	const cyd = "cyd.example.test"
	t.Parallel()
	p := pebble.Start(t, pebble.Options{})
	c := rig.Found(t, rig.Options{}, "c1", "control")
	c1 := c.Node("c1")
	c.Join("w1", "worker")
	e1, e2 := c.Join("e1", "edge", p.Flags...), c.Join("e2", "edge", p.Flags...)
	c1.Deploy(rig.App{}, ada, bob, cyd)

	p.Reaches(e1)
	var crowd []func() *x509.Certificate
	for _, n := range slices.Repeat([]*rig.Node{e1, e2}, 10) {
		address := n.SecureEdge()
		crowd = append(crowd, rig.Background(func() *x509.Certificate {
			cert, err := handshake(address, ada, p.Roots)
			if err != nil {
				t.Error(err)
			}
			return cert
		}))
	}
	for _, result := range crowd {
		if !result().Equal(crowd[0]()) {
			t.Error("two handshakes were shown different certificates")
		}
	}
	rig.Equal(t, "certificates issued", p.Issued.Load(), 1)

	// The authority reaches only the edge that does not order, and on one port.
	p.Port443.To.Store("")
	shown(t, e2, bob, p.Roots)
	p.Reaches(e1)
	p.Port80.To.Store("")
	ofCyd := shown(t, e2, cyd, p.Roots)
	rig.Equal(t, "accounts", p.Accounts.Load(), 1)

	files, err := filepath.Glob(filepath.Join(strings.TrimPrefix(c.Store, "file://"), "certificates", "*", "*", "*"))
	rig.Must(t, err)
	rig.Equal(t, "objects for three certificates and the account's two", len(files), 5)
	files = append(files, filepath.Join(filepath.Dir(filepath.Dir(files[0])), "budget"))
	for _, file := range files {
		content, err := os.ReadFile(file)
		rig.Must(t, err)
		rig.Equal(t, file+" is encrypted", bytes.HasPrefix(content, []byte("TRPS")) && !bytes.Contains(content, []byte("PRIVATE KEY")), true)
	}

	c1.Kill()
	rig.Equal(t, "X-Forwarded-Proto on another node", seenByApp(t, e2, ada, p.Roots).Get("X-Forwarded-Proto"), "https")
	// This edge has never held that one, and gets it through the worker.
	shows(t, e1, cyd, p.Roots, ofCyd)
	rig.Equal(t, "certificates issued", p.Issued.Load(), 3)
	c1.Restart()
}

func TestCertificatesSurviveAMigrationAndARecoveryAndDamageIsMended(t *testing.T) {
	p, n := startOrdering(t, pebble.Options{})
	n.Run("host", "create", bob, "--app", "app")
	ofAda, ofBob := shown(t, n, ada, p.Roots), shown(t, n, bob, p.Roots)
	store := filepath.Join(rig.Dir(t), "store")
	n.Run("region", "migrate", "default", "--store", "file://"+store)
	n.Shutdown()

	key := filepath.Join(rig.Dir(t), "cluster.key")
	rig.Must(t, os.Rename(filepath.Join(n.Data, "cluster.key"), key))
	rig.Must(t, rig.RemoveAll(n.Data))
	n.Recover("--store", "file://"+store, "--key", key).Exits(t, 0)
	files, err := filepath.Glob(filepath.Join(store, "certificates", "*", "hosts", bob))
	rig.Must(t, err)
	rig.Equal(t, "stored certificates of "+bob, len(files), 1)
	rig.Must(t, os.Truncate(files[0], 100))
	n.Restart()
	p.Reaches(n)

	shows(t, n, ada, p.Roots, ofAda)
	rig.Equal(t, "the damaged certificate is still shown", shown(t, n, bob, p.Roots).Equal(ofBob), false)
	rig.Equal(t, "certificates issued", p.Issued.Load(), 3)
	rig.Equal(t, "accounts", p.Accounts.Load(), 1)
}
