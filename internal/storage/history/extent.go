package history

import "slices"

// extent says where a range of a file comes from. The zero source is a hole.
type extent[S comparable] struct {
	offset, length int64
	source         S
	// skip is where in the source the range starts.
	skip int64
}

func (e extent[S]) end() int64 { return e.offset + e.length }

func (e extent[S]) isHole() bool {
	var none S
	return e.source == none
}

// from returns the part of e that lies at or after offset.
func (e extent[S]) from(offset int64) extent[S] {
	cut := max(offset-e.offset, 0)
	return extent[S]{offset: e.offset + cut, length: e.length - cut, source: e.source, skip: e.skip + cut}
}

// upTo returns the part of e that lies before offset.
func (e extent[S]) upTo(offset int64) extent[S] {
	e.length = min(e.length, offset-e.offset)
	return e
}

// layers is a file as a stack of changes, oldest first. In a layer, extents are in order and do not overlap.
// They are merged only when the file is needed, so replaying a round does not cost the size of its files.
type layers[S comparable] [][]extent[S]

// with returns the stack with one more layer, and leaves l as it is.
func (l layers[S]) with(layer []extent[S]) layers[S] {
	if len(layer) == 0 {
		return l
	}
	return append(slices.Clip(l), layer)
}

// merged returns the one layer that has the same effect, holes included.
func (l layers[S]) merged() []extent[S] {
	switch len(l) {
	case 0:
		return nil
	case 1:
		return l[0]
	}
	return overlay(l[:len(l)/2].merged(), l[len(l)/2:].merged())
}

func (l layers[S]) isFlat() bool {
	return len(l) == 0 || len(l) == 1 && !slices.ContainsFunc(l[0], extent[S].isHole)
}

// filled returns the extents that are not holes.
func (l layers[S]) filled() []extent[S] {
	return slices.DeleteFunc(slices.Clone(l.merged()), extent[S].isHole)
}

// overlay returns upper, with what shows of lower between its extents.
func overlay[S comparable](lower, upper []extent[S]) []extent[S] {
	result := make([]extent[S], 0, len(lower)+len(upper))
	var covered int64
	showLower := func(until int64) {
		for len(lower) > 0 && lower[0].offset < until {
			if part := lower[0].from(covered).upTo(until); part.length > 0 {
				result = append(result, part)
			}
			if lower[0].end() > until {
				return
			}
			lower = lower[1:]
		}
	}
	for _, e := range upper {
		showLower(e.offset)
		result, covered = append(result, e), e.end()
	}
	showLower(EndOfFile)
	return result
}

// holeFrom is the layer that cuts a file off.
func holeFrom[S comparable](offset int64) []extent[S] {
	return []extent[S]{{offset: offset, length: EndOfFile - offset}}
}
