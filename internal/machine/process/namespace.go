package process

import "os"

// preparedNamespace is the mount namespace of a tree's first process. It is made while
// the wake waits for the disk, so that the start only has to enter it.
type preparedNamespace struct {
	made chan struct{}
	// file is nil if the namespace could not be made. Start then tries again, and reports the error.
	file *os.File
	// data identifies the data folder that is mounted in the namespace.
	data os.FileInfo
}

func (t *Tree) prepareNamespace() {
	v := t.view()
	if v == nil {
		return
	}
	ns := &preparedNamespace{made: make(chan struct{})}
	t.namespace.Store(ns)
	go func() {
		defer close(ns.made)
		_ = t.rt.spawner.run(v, func() (err error) {
			ns.data, err = os.Stat(t.paths.Data)
			if err == nil {
				ns.file, err = os.Open("/proc/thread-self/ns/mnt")
			}
			return err
		})
	}()
}

// takeNamespace hands over the prepared namespace. It returns nil on a second call,
// and if the data folder has been replaced since the namespace was made.
func (t *Tree) takeNamespace() *os.File {
	ns := t.namespace.Swap(nil)
	if ns == nil {
		return nil
	}
	<-ns.made
	if now, err := os.Stat(t.spec.DataDir); ns.file != nil && (err != nil || !os.SameFile(now, ns.data)) {
		_ = ns.file.Close()
		return nil
	}
	return ns.file
}
