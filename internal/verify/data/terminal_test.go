package data

import "testing"

func TestWhatATerminalHasShownIsSaved(t *testing.T) {
	s := deploy(t, start(t), ledger(t))
	sh := s.n.Shell(ada)
	sh.Type(`echo text >"$DATA_DIR/note"; echo $((1+1))nd` + "\r").Expect("2nd")
	s.loseDisk()
	sh.Exits(1).Expect("no answer")
	s.hasFile("note", "text\n")
}
