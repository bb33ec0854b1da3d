package image

import (
	"bufio"
	"bytes"
	"strings"
	"testing"

	"torpor/internal/storage/build"
	"torpor/internal/verify/images"
)

// A plan has a line for each entry, with its tar type, name and target, and an empty line between layers.
func FuzzAnyLayersAreRefusedOrGiveATreeThatANodeAccepts(f *testing.F) {
	f.Add("5 a\n2 l /a\n0 l/f\n1 h a/f\n\n0 a/.wh..wh..opq\n0 .wh.l\n2 a ../..\n0 a/x")
	f.Add("2 a b/c\n2 b ..\n0 a/d\n1 e a\n\n0 .wh..\n0 .wh...\n3 c")
	f.Fuzz(func(t *testing.T, plan string) {
		flat := smallTree(t)
		for text := range strings.SplitSeq(plan, "\n\n") {
			var layer images.Layer
			for line := range strings.Lines(text) {
				if words := append(strings.Fields(line), ""); len(words) > 2 {
					layer = append(layer, images.File{Type: words[0][0], Name: words[1], Target: words[2], Mode: 0o7777})
				}
			}
			var archive bytes.Buffer
			if layer.WriteTar(&archive) != nil || flat.applyLayer(&archive, t.Context().Err) != nil {
				return
			}
		}
		files, err := flat.listing()
		if err != nil {
			return
		}
		var encoded bytes.Buffer
		must(t, (&build.Manifest{Image: &build.Image{Files: files}}).Encode(&encoded))
		_, err = build.DecodeManifest(bufio.NewReader(&encoded), build.DefaultLimits)
		must(t, err)
	})
}
