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

// Fence writes an enrollment's fence marker, which is never deleted.
func Fence(ctx context.Context, s Store, e Enrollment) error {
	return s.Put(ctx, e.folder()+fencedName, nil)
}

// FenceCluster fences every enrollment of a cluster, present and future. After
// an error it must be repeated.
func FenceCluster(ctx context.Context, s Store, cluster string) error {
	if err := s.Put(ctx, clusterMarker(cluster), nil); err != nil {
		return err
	}
	var previous string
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
		}
	}
	return nil
}

// Clusters returns the ids of the clusters that have enrollments, sorted.
func Clusters(ctx context.Context, s Store) ([]string, error) {
	return s.Folders(ctx, enrollmentsFolder)
}

// Unfenced returns nil only on proof that the enrollment has no fence marker.
// An emptied or replaced store has no marker either, so the one listing that
// lacks the marker must also show what Enroll wrote.
func Unfenced(ctx context.Context, s Store, e Enrollment) error {
	folder := e.folder()
	present := false
	for object, err := range s.List(ctx, folder, "") {
		if err != nil {
			return err
		}
		switch object.Key {
		case folder + fencedName:
			return ErrFenced
		case folder + presentName:
			present = true
		}
	}
	if !present {
		return fault.New(fault.Unavailable, "the store has no %s%s, so it was emptied, unmounted or replaced; bring it back", folder, presentName)
	}
	return nil
}
