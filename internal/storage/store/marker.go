package store

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"

	"torpor/internal/core/fault"
)

var (
	// ErrFenced says that the store has an enrollment's fence marker.
	ErrFenced = errors.New("the store has this node's fence marker")
	// ErrClusterFenced says that all of a cluster's enrollments are over. It matches ErrFenced.
	ErrClusterFenced = fmt.Errorf("%w: another cluster was recovered from the store, and replaces this one", ErrFenced)
)

const (
	enrollmentsFolder = "enrollments/"
	joiningName       = "joining"
	presentName       = "present"
	fencedName        = "fenced"
)

// Enrollment is one unbroken membership of a node in a cluster.
type Enrollment struct {
	Cluster string
	Number  uint64
}

func (e Enrollment) folder() string {
	return enrollmentsFolder + e.Cluster + "/" + strconv.FormatUint(e.Number, 10) + "/"
}

func clusterMarker(cluster string) string { return "clusters/" + cluster + "/" + fencedName }

// Enroll writes the object that Unfenced must see. It removes no fence marker.
//
// Enroll writes the "joining" object before it reads the cluster's marker, and
// FenceCluster writes the marker before it lists, so at least one sees the other.
// The "present" object, which Unfenced needs, is written last: an Enroll that
// dies before it has read the marker grants nothing.
func Enroll(ctx context.Context, s Store, e Enrollment) error {
	if err := s.Put(ctx, e.folder()+joiningName, nil); err != nil {
		return err
	}
	switch _, err := Read(ctx, s, clusterMarker(e.Cluster), 0, 0); {
	case err == nil:
		return errors.Join(ErrClusterFenced, Fence(ctx, s, e))
	case !errors.Is(err, ErrNotFound):
		return err
	}
	return s.Put(ctx, e.folder()+presentName, nil)
}

// Fence writes an enrollment's fence marker, which is never deleted, and then
// removes its "present" object. Unfenced says why.
func Fence(ctx context.Context, s Store, e Enrollment) error {
	if err := s.Put(ctx, e.folder()+fencedName, nil); err != nil {
		return err
	}
	return s.Delete(ctx, e.folder()+presentName)
}

// FenceCluster fences every enrollment of a cluster, present and future. After
// an error it must be repeated.
func FenceCluster(ctx context.Context, s Store, cluster string) error {
	if err := s.Put(ctx, clusterMarker(cluster), nil); err != nil {
		return err
	}
	var previous string
	var present []string
	for object, err := range s.List(ctx, enrollmentsFolder+cluster+"/", "") {
		if err != nil {
			return err
		}
		// A marker that is there is written again: its writer may have died before its flush.
		if folder := path.Dir(object.Key); folder != previous {
			if err := s.Put(ctx, folder+"/"+fencedName, nil); err != nil {
				return err
			}
			previous = folder
			present = append(present, folder+"/"+presentName)
		}
	}
	return s.Delete(ctx, present...)
}

// Clusters returns the ids of the clusters that have enrollments, sorted.
func Clusters(ctx context.Context, s Store) ([]string, error) {
	return s.Folders(ctx, enrollmentsFolder)
}

// Unfenced returns nil only on proof that the enrollment had no complete fence
// when the call began. It reads two keys side by side, and lists nothing.
//
// The marker must be missing. Every version of Torpor writes that key, none
// deletes it, and a read shows every write that was confirmed before it.
//
// An emptied or replaced store has no marker either, so the "present" object
// must be there. Exists asks one store for both, and never pairs the answers
// of different tries.
//
// A bucket could still be swapped between the two answers of one try. Fence
// removes "present" for that reason: the one answer that finds it shows both that
// the store is the right one, and that Fence had not returned. The first release's
// Fence leaves "present", so its fence is missed if the bucket is emptied or
// swapped within that very round trip. A listing has a like gap while a bucket
// is being emptied, since the marker sorts, and so goes, first.
func Unfenced(ctx context.Context, s Store, e Enrollment) error {
	folder := e.folder()
	// A Fence that falls between the two answers hides both keys. A second look finds its marker.
	for range 2 {
		found, err := s.Exists(ctx, folder+fencedName, folder+presentName)
		if err != nil {
			return err
		}
		fenced, present := found[0], found[1]
		switch {
		case fenced:
			return ErrFenced
		case present:
			return nil
		}
	}
	return fault.New(fault.Unavailable, "the store has no %s%s, so it was emptied, unmounted or replaced; bring it back", folder, presentName)
}
