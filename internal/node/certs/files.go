package certs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/network/pemfile"
)

// Pair names the files of a certificate and of its key.
type Pair struct{ Cert, Key string }

// FilesConfig says where the operator's own certificates are.
type FilesConfig struct {
	Pairs []Pair
	// Dir, unless it is empty, has more: each NAME.crt, with NAME.key.
	Dir string
	// ForHosts refuses a certificate that no hostname could match.
	ForHosts bool
	Log      *slog.Logger
	Metrics  *Metrics
}

// Files has the operator's own certificates. A nil *Files has none.
type Files struct {
	cfg     FilesConfig
	current atomic.Pointer[index]

	// Only Reload uses these. warned has the errors that the last Reload found, so that each is logged once.
	loaded map[Pair]loaded
	warned map[string]bool
}

type loaded struct {
	cert  *tls.Certificate
	stamp string
}

type index struct {
	all []*tls.Certificate
	// byName has the longest-lived certificate first.
	byName map[string][]*tls.Certificate
}

// OpenFiles fails unless every file is good.
func OpenFiles(cfg FilesConfig) (*Files, error) {
	f := &Files{cfg: cfg}
	if err := errors.Join(f.load()...); err != nil {
		return nil, err
	}
	cfg.Metrics.watch(f.expiries)
	return f, nil
}

// Reload reads the files that have changed. A bad file leaves its last good certificate in use.
func (f *Files) Reload() {
	warned := map[string]bool{}
	for _, err := range f.load() {
		warned[err.Error()] = true
		if !f.warned[err.Error()] {
			f.cfg.Log.Warn("could not load a certificate; any that it replaces stays in use", "error", err)
		}
	}
	f.warned = warned
}

func (f *Files) load() (problems []error) {
	pairs, err := f.pairs()
	if err != nil {
		return []error{err}
	}
	next, all := map[Pair]loaded{}, []*tls.Certificate(nil)
	for _, pair := range pairs {
		have := f.loaded[pair]
		if stamp := stampOf(pair.Cert) + stampOf(pair.Key); stamp != have.stamp {
			if cert, err := f.read(pair); err != nil {
				problems = append(problems, err)
			} else {
				have = loaded{cert, stamp}
			}
		}
		if have.cert != nil {
			next[pair], all = have, append(all, have.cert)
		}
	}
	if f.loaded == nil || !maps.Equal(next, f.loaded) {
		f.loaded = next
		f.current.Store(indexOf(all))
	}
	return problems
}

func (f *Files) pairs() ([]Pair, error) {
	if f.cfg.Dir == "" {
		return f.cfg.Pairs, nil
	}
	entries, err := os.ReadDir(f.cfg.Dir)
	if err != nil {
		return nil, fault.New(fault.Invalid, "the folder of certificates: %w", err)
	}
	pairs := slices.Clone(f.cfg.Pairs)
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".crt"); ok && !strings.HasPrefix(name, ".") {
			pairs = append(pairs, Pair{filepath.Join(f.cfg.Dir, name+".crt"), filepath.Join(f.cfg.Dir, name+".key")})
		}
	}
	return pairs, nil
}

// stampOf differs whenever a file may have changed. It follows links, which renewal tools point at new files.
func stampOf(file string) string {
	info, err := os.Stat(file)
	if err != nil {
		return "missing "
	}
	target, _ := filepath.EvalSymlinks(file) // if this fails, the size and time still show a change
	return fmt.Sprintln(target, info.Size(), info.ModTime().UnixNano())
}

func (f *Files) read(pair Pair) (*tls.Certificate, error) {
	cert, err := pemfile.Pair(pair.Cert, pair.Key)
	if err != nil {
		return nil, err
	}
	if f.cfg.ForHosts && len(cert.Leaf.DNSNames) == 0 {
		return nil, fault.New(fault.Invalid, "the certificate in %s names no host; clients look only at its subject alternative names", pair.Cert)
	}
	if time.Now().After(cert.Leaf.NotAfter) {
		f.cfg.Log.Warn("a certificate has expired, so clients will refuse it", "file", pair.Cert, "expired", cert.Leaf.NotAfter)
	} else {
		f.cfg.Log.Info("certificate loaded", "file", pair.Cert, "expires", cert.Leaf.NotAfter)
	}
	return cert, nil
}

func indexOf(all []*tls.Certificate) *index {
	byName := map[string][]*tls.Certificate{}
	lastToExpire := func(a, b *tls.Certificate) int { return b.Leaf.NotAfter.Compare(a.Leaf.NotAfter) }
	for _, cert := range slices.SortedStableFunc(slices.Values(all), lastToExpire) {
		for _, name := range cert.Leaf.DNSNames {
			name = strings.ToLower(name)
			byName[name] = append(byName[name], cert)
		}
	}
	return &index{all, byName}
}

func (f *Files) index() *index {
	if f == nil {
		return &index{}
	}
	return f.current.Load()
}

// First returns the certificate of the first pair, or nil.
func (f *Files) First() *tls.Certificate {
	if all := f.index().all; len(all) > 0 {
		return all[0]
	}
	return nil
}

// covering returns the certificates for a canonical name: those that spell it out, or else wildcards.
func (f *Files) covering(name string) []*tls.Certificate {
	byName := f.index().byName
	if exact := byName[name]; len(exact) > 0 {
		return exact
	}
	_, parent, _ := strings.Cut(name, ".")
	return byName["*."+parent]
}

func (f *Files) expiries() (times []time.Time) {
	for _, cert := range f.index().all {
		times = append(times, cert.Leaf.NotAfter)
	}
	return times
}
