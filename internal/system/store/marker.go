package store

import (
	"context"
	"errors"
	"strconv"

	"torpor/internal/core/fault"
)

// ErrFenced says that the store holds an enrollment's fence marker.
var ErrFenced = errors.New("the store holds this node's fence marker")

const (
	presentName = "present"
	fencedName  = "fenced"
)

func enrollmentFolder(enrollment uint64) string {
	return "enrollments/" + strconv.FormatUint(enrollment, 10) + "/"
}

// Enroll writes the object that Unfenced must see. It lifts no fence.
func Enroll(ctx context.Context, s Store, enrollment uint64) error {
	return s.Put(ctx, enrollmentFolder(enrollment)+presentName, nil)
}

// Fence writes an enrollment's fence marker, which is never deleted.
func Fence(ctx context.Context, s Store, enrollment uint64) error {
	return s.Put(ctx, enrollmentFolder(enrollment)+fencedName, nil)
}

// Unfenced returns nil only on proof that the enrollment has no fence marker.
// An emptied or replaced store has no marker either, so the one listing that
// lacks the marker must also show what Enroll wrote.
func Unfenced(ctx context.Context, s Store, enrollment uint64) error {
	folder := enrollmentFolder(enrollment)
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
