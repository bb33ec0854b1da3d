package replica

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"os"

	"torpor/internal/storage/history"
)

// spoolMemory is how much of a round is kept in memory before it goes to disk.
const spoolMemory = 1 << 20

// spool keeps a round's bytes as they were captured, however the app goes on.
type spool struct {
	dir      string
	payloads map[history.Piece]history.Payload
	inMemory int
	file     *os.File
	size     int64
}

// eachPiece cuts up to size bytes of source into pieces. The data is valid only during visit.
func eachPiece(source io.ReaderAt, size, pieceSize int64, visit func(piece history.Piece, offset int64, data []byte) error) error {
	buffer := make([]byte, min(size, pieceSize))
	for offset := int64(0); offset < size; offset += pieceSize {
		n, err := source.ReadAt(buffer[:min(size-offset, pieceSize)], offset)
		if err != nil && err != io.EOF {
			return err
		}
		if n == 0 {
			return nil
		}
		if err := visit(history.Piece{Sum: sha256.Sum256(buffer[:n]), Size: n}, offset, buffer[:n]); err != nil {
			return err
		}
	}
	return nil
}

func (s *spool) add(piece history.Piece, read func([]byte) error) {
	if s.payloads == nil {
		s.payloads = map[history.Piece]history.Payload{}
	}
	s.payloads[piece] = history.Payload{Piece: piece, Read: read}
}

// addCopy keeps a copy of data.
func (s *spool) addCopy(piece history.Piece, data []byte) error {
	if _, has := s.payloads[piece]; has {
		return nil
	}
	if s.inMemory+len(data) <= spoolMemory {
		s.inMemory += len(data)
		kept := bytes.Clone(data)
		s.add(piece, func(buf []byte) error {
			copy(buf, kept)
			return nil
		})
		return nil
	}
	if s.file == nil {
		file, err := os.CreateTemp(s.dir, "spool-")
		if err != nil {
			return err
		}
		s.file = file
		if err := os.Remove(file.Name()); err != nil {
			return err
		}
	}
	offset := s.size
	if _, err := s.file.WriteAt(data, offset); err != nil {
		return err
	}
	s.size += int64(len(data))
	s.add(piece, func(buf []byte) error {
		_, err := s.file.ReadAt(buf, offset)
		return err
	})
	return nil
}

// addInPlace notes where to find a piece of a file that will not change.
func (s *spool) addInPlace(piece history.Piece, path string, offset int64) {
	s.add(piece, func(buf []byte) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		_, err = file.ReadAt(buf, offset)
		return errors.Join(err, file.Close())
	})
}

// addStable adds all of a file that will not change.
func (s *spool) addStable(path string) (pieces []history.Piece, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	err = eachPiece(file, info.Size(), history.MaxPiece, func(piece history.Piece, offset int64, _ []byte) error {
		pieces = append(pieces, piece)
		s.addInPlace(piece, path, offset)
		return nil
	})
	return pieces, err
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // it has no name, and nothing reads it again
	}
}
