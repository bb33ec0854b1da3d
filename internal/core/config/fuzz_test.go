package config

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"torpor/internal/core/fault"
	"torpor/internal/verify/fuzzing"
)

var located = regexp.MustCompile(`^torpor\.toml:([1-9]\d*): `)

func FuzzParseGivesAUsableConfigOrALocatedError(f *testing.F) {
	f.Add(full)
	long := strings.Repeat("9", 2000)
	for _, more := range []string{
		"[[schedule]]\n[schedule.cron]\na = [[{b = 1}]]",
		"idle = '" + long + "'", "limits.memory = '" + long + "'", "limits.memory = '0." + long + "'", long + " = 1\n" + long + " = 2",
		"[env]\nA" + long + " = []", "[[schedule]]\ncron = '" + long + " * * * *'", "init = ['${PORT" + strings.Repeat("_", 2000) + "}']",
		`"\u001b" = 1` + "\n" + `"\u001b" = 2`, "[[schedule]]\n" + `cron = "\u001b * * * *"`,
		"init = ['a', 'port=1 ${port}']", "data.exclude = ['{a,{b,c}}/**']",
	} {
		f.Add(minimal + more)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = text[:min(len(text), MaxSize/5)] // UTF-16 and CRLF may each double it
		var c Config
		var err error
		fuzzing.Allocates(t, 2000*len(text), func() { c, err = Parse([]byte(text)) })
		if err == nil {
			wantUsable(t, c)
		} else {
			wantLocated(t, text, err)
		}
		if !utf8.ValidString(text) || strings.Contains(text, "\r") {
			return
		}
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		for _, saved := range []string{"\ufeff" + crlf, inUTF16(binary.BigEndian, crlf)} {
			if other, otherErr := Parse([]byte(saved)); !reflect.DeepEqual(other, c) || fmt.Sprint(otherErr) != fmt.Sprint(err) {
				t.Fatalf("%+v, %v; saved another way: %+v, %v", c, err, other, otherErr)
			}
		}
	})
}

func wantLocated(t *testing.T, text string, err error) {
	t.Helper()
	fuzzing.Refusal(t, err, fault.InvalidConfig)
	match := located.FindStringSubmatch(err.Error())
	if match == nil {
		t.Fatalf("no line in: %v", err)
	}
	if line, _ := strconv.Atoi(match[1]); line > 1+strings.Count(text, "\n")+strings.Count(text, "\r") {
		t.Fatalf("the file has no such line: %v", err)
	}
}

func wantUsable(t *testing.T, c Config) {
	t.Helper()
	if c.Name == "" || !c.HasImage() && c.Run[0] == "" || min(c.Idle, c.Freeze, c.Rollout.Settle, c.Watchdog.Interval) < 0 ||
		min(c.StartTimeout, c.StopTimeout, c.Data.Retention, c.Watchdog.Timeout) <= 0 || min(c.Rollout.Concurrency, c.Watchdog.Failures) < 1 {
		t.Fatalf("accepted %+v", c)
	}
	// The log cannot store such text, nor can a process be given it.
	if all := fmt.Sprint(c); !utf8.ValidString(all) || strings.Contains(all, "\x00") {
		t.Fatalf("accepted %q", all)
	}
	for name, value := range c.Env {
		if err := CheckVariable(name, value); err != nil {
			t.Fatal(err)
		}
	}
	for _, schedule := range c.Schedules {
		if _, err := schedule.Times(); err != nil {
			t.Fatal(err)
		}
	}
}

func FuzzDurationsAndSizesAreReadExactlyOrRefused(f *testing.F) {
	for _, text := range []string{"1h 30m", "1.5d", "15250w1d", "5µs", "512MiB", "1.5 gb", "8EiB", "9007199254740993", strings.Repeat("9", 2000)} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := ParseDuration(text); err != nil {
			fuzzing.Refusal(t, err, fault.Invalid)
		} else if again, err := ParseDuration(d.String()); d < 0 || again != d {
			t.Fatalf("%q is %v, which is read as %v, %v", text, d, again, err)
		}
		if n, err := ParseSize(text); err != nil {
			fuzzing.Refusal(t, err, fault.Invalid)
		} else if again, err := ParseSize(fmt.Sprint(n)); n < 0 || again != n {
			t.Fatalf("%q is %d, which is read as %d, %v", text, n, again, err)
		}
	})
}
