package hostlog

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newLog(dir string, maxBytes int64) *Log { return new(Feed).Log(Origin{Dir: dir}, maxBytes) }

func kept(t *testing.T, dir string, tail int) (got []string) {
	t.Helper()
	must(t, Read(t.Context(), dir, tail, false, func(lines []Line) error {
		for _, line := range lines {
			got = append(got, line.Source+": "+line.Text)
		}
		return nil
	}))
	return got
}

func capture(t *testing.T, l *Log, script string) *Capture {
	t.Helper()
	c, err := l.Capture("app")
	must(t, err)
	t.Cleanup(c.Close)
	cmd := exec.Command("sh", "-c", script)
	cmd.Stdout = c.File()
	must(t, cmd.Run())
	return c
}

func TestOutputStaysTextUnderItsOwnSource(t *testing.T) {
	dir := t.TempDir()
	l := newLog(dir, 1<<20)
	capture(t, l, `printf 'a\r\n\033[31mred\033[0m\nb\rtorpor \033[2K\377\n\nend' >/dev/stdout`).Close()
	l.Note("one\ntwo\n")
	want := []string{"app: a", "app: red", `app: b\rtorpor \x1b[2K\xff`, "app: ", "app: end", "torpor: one", "torpor: two"}
	if got := kept(t, dir, 0); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := kept(t, dir, 2); !slices.Equal(got, want[5:]) {
		t.Errorf("tail: %q", got)
	}
}

func TestLongLinesSplitBetweenCharacters(t *testing.T) {
	dir, text := t.TempDir(), strings.Repeat("€", maxLineBytes)
	newLog(dir, 1<<20).Note(text)
	if got := kept(t, dir, 0); len(got) < 3 || strings.ReplaceAll(strings.Join(got, ""), "torpor: ", "") != text {
		t.Errorf("%d lines do not add up to the text", len(got))
	}
}

func TestCloseGetsEverythingWithoutWaitingForOtherWriters(t *testing.T) {
	dir := t.TempDir()
	c := capture(t, newLog(dir, 1<<20), "seq 10000")
	holder := exec.Command("sleep", "3600")
	holder.Stdout = c.File()
	must(t, holder.Start())
	defer func() { _, _ = holder.Process.Kill(), holder.Wait() }()
	c.Close()
	if n, last := len(kept(t, dir, 0)), c.Last(); n != 10000 || len(last) != lastLines || last[lastLines-1] != "10000" {
		t.Errorf("%d lines, last %q", n, last)
	}
}

func TestAnUnwritableLogBlocksNothingAndAPromptStillShows(t *testing.T) {
	c := capture(t, newLog(t.TempDir()+"/missing", 1<<20), "seq 50000; printf 'Password: '")
	for deadline := time.Now().Add(time.Minute); !slices.Contains(c.Last(), "Password: "); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("last: %q", c.Last())
		}
	}
}

func TestATornRecordDoesNotSwallowTheNext(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/"+currentFile, []byte("2026-01"), 0o600))
	newLog(dir, 1000).Note("whole")
	if got := kept(t, dir, 0); !slices.Equal(got, []string{"torpor: whole"}) {
		t.Errorf("got %q", got)
	}
}

func TestAFollowerSeesEachLineOnceWhileTheLogStaysBounded(t *testing.T) {
	dir := t.TempDir() + "/host"
	l, written, seen := newLog(dir, 1000), 0, 0
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, Read(ctx, dir, 0, true, func(lines []Line) error {
		for _, line := range lines {
			if line.Text != fmt.Sprint(seen) {
				return fmt.Errorf("line %d is %q", seen, line.Text)
			}
			seen++
		}
		must(t, os.MkdirAll(dir, 0o700))
		for range 17 {
			l.Note(fmt.Sprint(written))
			written++
		}
		if seen >= 85 {
			cancel()
		}
		return nil
	}))
	older, _ := os.ReadFile(dir + "/" + olderFile)
	current, _ := os.ReadFile(dir + "/" + currentFile)
	if seen < 85 || len(older) == 0 || len(older)+len(current) > 1000 {
		t.Errorf("saw %d lines; files of %d and %d bytes", seen, len(older), len(current))
	}
}
