package process

import "os"

// ahead is the mount namespace of a tree's first process. It is made while
// the wake waits for the disk, so that the start only has to enter it.
type ahead struct {
	made chan struct{}
	// file is nil if it could not be made; the start then tries itself, and says why.
	file *os.File
	data os.FileInfo
}

func (t *Tree) makeAhead() {
	v := t.view()
	if v == nil {
		return
	}
	a := &ahead{made: make(chan struct{})}
	t.ahead.Store(a)
	go func() {
		defer close(a.made)
		_ = t.rt.spawner.run(v, func() (err error) {
			if a.data, err = os.Stat(t.paths.Data); err == nil {
				a.file, err = os.Open("/proc/thread-self/ns/mnt")
			}
			return err
		})
	}()
}

// takeAhead returns the namespace once, and nil if the data folder has been replaced since it was mounted there.
func (t *Tree) takeAhead() *os.File {
	a := t.ahead.Swap(nil)
	if a == nil {
		return nil
	}
	<-a.made
	if now, err := os.Stat(t.spec.DataDir); a.file != nil && (err != nil || !os.SameFile(now, a.data)) {
		_ = a.file.Close()
		return nil
	}
	return a.file
}
