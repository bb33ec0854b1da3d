package hostdir

import (
	"errors"
	"os"

	"torpor/internal/core/timeline"
)

// trimEvery is how much the timeline's file grows between two trims.
const trimEvery = 128 << 10

// These files are only for information. None is flushed, and one that cannot be read counts as empty.
const (
	timelineFile = "timeline"
	failuresFile = "failures"
)

// Timeline returns the events that the node has, oldest first.
func (d Dir) Timeline() []timeline.Event { return timeline.Merge(d.readEvents(timelineFile)) }

// Failures returns the latest failures in the timeline.
func (d Dir) Failures() timeline.Failures { return d.readEvents(failuresFile) }

// AddEvents adds to the timeline of a folder that exists. One caller at a time may use it.
func (d Dir) AddEvents(events ...timeline.Event) error {
	lines := timeline.Encode(events...)
	size, err := appendTo(d.join(timelineFile), lines)
	if err == nil && size%trimEvery < int64(len(lines)) {
		err = d.replaceEvents(timelineFile, d.Timeline())
	}
	if len(timeline.FailuresIn(events)) > 0 {
		err = errors.Join(err, d.replaceEvents(failuresFile, timeline.FailuresIn(timeline.Merge(d.Failures(), events))))
	}
	return err
}

func (d Dir) readEvents(name string) []timeline.Event {
	lines, _ := os.ReadFile(d.join(name))
	return timeline.Decode(lines)
}

func (d Dir) replaceEvents(name string, events []timeline.Event) error {
	next := d.join(name + ".next")
	if err := os.WriteFile(next, timeline.Encode(events...), 0o600); err != nil {
		return err
	}
	return os.Rename(next, d.join(name))
}

// appendTo returns the file's new size.
func appendTo(path string, data []byte) (size int64, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if _, err := file.Write(data); err != nil {
		return 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
