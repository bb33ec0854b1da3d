package cli

import (
	"context"
	"errors"
	"io"
)

// pipe gives send what write produces.
func pipe(write func(io.Writer) error, send func(io.Reader) error) error {
	archive, sink := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(sink)
		sink.CloseWithError(err)
		written <- err
	}()
	err := send(archive)
	_ = archive.Close() // it frees the writer, and never fails
	// A file that could not be read is the cause of whatever the node then said.
	if writeErr := <-written; err != nil && writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		return writeErr
	}
	return err
}

// cancellable returns a reader of r whose reads end with ctx. A read of standard input does not.
func cancellable(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	stop := context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}

// progressReader reports how much has been read.
type progressReader struct {
	r      io.Reader
	done   int64
	update func(done int64)
}

func (m *progressReader) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	m.done += int64(n)
	m.update(m.done)
	return n, err
}
