package storejobs

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"
	"iter"
	"slices"

	"torpor/internal/core/state"
	"torpor/internal/storage/catalog"
)

// firstAddedField is the lowest number by which a node announces a field that
// the log has gained. The first release announces none, and every later version some.
const firstAddedField = 1 << 31

var gzipMagic = []byte{0x1f, 0x8b, 8}

// buildFormat returns the newest format that every member reads.
func buildFormat(members iter.Seq[state.Node]) catalog.BuildFormat {
	isAdded := func(number uint32) bool { return number >= firstAddedField }
	for node := range members {
		if !slices.ContainsFunc(node.Profile.Understands, isAdded) {
			return catalog.PlainFormat
		}
	}
	return catalog.EncryptedFormat
}

// fillUnzipped gives upload the plain tar of the archive that fill writes, since zstd gains nothing on gzip's output.
func fillUnzipped(upload io.Writer, fill func(io.Writer) error) error {
	reader, writer := io.Pipe()
	done := make(chan error, 1)
	go func() {
		stored := &storeWriter{to: upload}
		err := unzip(stored, reader)
		// Only the store's failure stops fill, which has the better words for a bad archive.
		if stored.err == nil {
			_, _ = io.Copy(io.Discard, reader)
		}
		_ = reader.CloseWithError(stored.err)
		done <- err
	}()
	fillErr := fill(writer)
	_ = writer.CloseWithError(fillErr)
	unzipErr := <-done
	if fillErr != nil {
		return fillErr
	}
	return unzipErr
}

func unzip(to io.Writer, archive io.Reader) error {
	buffered := bufio.NewReaderSize(archive, 128<<10)
	head, err := buffered.Peek(len(gzipMagic))
	if err != nil {
		return err
	}
	var plain io.Reader = buffered
	if bytes.Equal(head, gzipMagic) {
		plain, err = gzip.NewReader(buffered)
		if err != nil {
			return err
		}
	}
	_, err = io.Copy(to, plain)
	return err
}
