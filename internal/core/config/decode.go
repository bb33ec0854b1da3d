package config

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"

	"torpor/internal/core/fault"
	"torpor/internal/core/names"
)

// keys lists what each table may have; "" is the top level.
var keys = map[string][]string{
	"": {
		"name", "run", "health", "listen", "idle", "freeze", "start_timeout", "stop_timeout", "durability",
		"sidecar", "init", "migrate", "quiet_paths", "env", "data", "limits", "rollout", "watchdog", "schedule",
		"hibernate", "streams", "port", "stop_signal", "network", "image", "health_contains", "ready_delay", "static", "edge", "pages",
		"customer_env",
	},
	"data":     {"exclude", "trailing", "untouched", "retention", "standby", "paths", "scratch"},
	"edge":     {"deny"},
	"pages":    {"stopped", "failed"},
	"limits":   {"memory", "cpu", "processes", "disk", "open_files"},
	"network":  {"mode", "local_ports"},
	"rollout":  {"swap", "settle", "concurrency", "tolerate"},
	"watchdog": {"interval", "timeout", "failures"},
	"schedule": {"cron", "path", "run", "timeout", "timezone"},
}

// decoder turns values into settings, and keeps the error that is earliest in
// the file. Its methods take nil for a key that is not set.
type decoder struct {
	err  error
	line int
}

func (d *decoder) failAt(line int, format string, args ...any) {
	if d.err == nil || line < d.line {
		d.err, d.line = errorAt(line, format, args...), line
	}
}

func (d *decoder) fail(v *value, format string, args ...any) {
	d.failAt(v.line, "%s: %w", fault.Excerpt(v.path), fmt.Errorf(format, args...))
}

func (d *decoder) check(v *value, err error) {
	if err != nil {
		d.fail(v, "%w", err)
	}
}

// is reports whether v is set and of the wanted kind.
func (d *decoder) is(v *value, kind unstable.Kind, want string) bool {
	switch {
	case v == nil:
	case v.kind != kind:
		d.fail(v, "expected %s, not %s", want, describe(v))
	case strings.Contains(v.text, "\x00"):
		d.fail(v, "a value cannot have a NUL character")
	default:
		return true
	}
	return false
}

func describe(v *value) string {
	switch v.kind {
	case unstable.Table:
		return "a table"
	case unstable.Array:
		return "a list"
	case unstable.String:
		return fmt.Sprintf("the string %.80q", v.text)
	default:
		return fmt.Sprintf("%.80s", v.text)
	}
}

func header(table string) string {
	if table == "schedule" {
		return "[[schedule]]"
	}
	return "[" + table + "]"
}

// table returns v's entries, and refuses the unknown ones.
func (d *decoder) table(v *value) map[string]*value {
	if v == nil || !d.is(v, unstable.Table, "a "+header(v.path)+" table") {
		return nil
	}
	for _, entry := range v.items {
		if !slices.Contains(keys[v.path], entry.key) {
			d.unknown(v, entry)
		}
	}
	return v.byKey
}

func (d *decoder) unknown(table, entry *value) {
	if slices.Contains(keys[""], entry.key) {
		d.failAt(entry.line, "%q is a top-level key, but it is below %s; move it above the first table", entry.key, header(table.path))
		return
	}
	var owners []string
	for owner, known := range keys {
		if slices.Contains(known, entry.key) {
			owners = append(owners, header(owner))
		}
	}
	if len(owners) > 0 {
		slices.Sort(owners)
		d.failAt(entry.line, "the key %q belongs below %s", entry.key, strings.Join(owners, " or "))
		return
	}
	where := ""
	if table.path != "" {
		where = " in " + header(table.path)
	}
	if near, ok := names.Nearest(strings.ReplaceAll(strings.ToLower(entry.key), "-", "_"), keys[table.path]); ok {
		d.failAt(entry.line, "unknown key %.80q%s; did you mean %q?", entry.key, where, near)
		return
	}
	d.failAt(entry.line, "unknown key %.80q%s; the keys are %s", entry.key, where, strings.Join(keys[table.path], ", "))
}

// list reads a list of strings, and checks each.
func (d *decoder) list(v *value, example string, check func(string) error) []string {
	if !d.is(v, unstable.Array, "a list like "+example) {
		return nil
	}
	var texts []string
	for _, item := range v.items {
		if d.is(item, unstable.String, "a string in quotes") {
			d.check(item, check(item.text))
			texts = append(texts, item.text)
		}
	}
	return texts
}

func choice[T ~string](d *decoder, v *value, fallback T, others ...T) T {
	quoted := []string{strconv.Quote(string(fallback))}
	for _, other := range others {
		quoted = append(quoted, strconv.Quote(string(other)))
	}
	want := strings.Join(quoted, " or ")
	if !d.is(v, unstable.String, want) {
		return fallback
	}
	if T(v.text) != fallback && !slices.Contains(others, T(v.text)) {
		d.fail(v, "expected %s, not %.80q", want, v.text)
	}
	return T(v.text)
}

func (d *decoder) duration(v *value, fallback time.Duration) time.Duration {
	if !d.is(v, unstable.String, `a duration in quotes, like "30s"`) {
		return fallback
	}
	duration, err := ParseDuration(v.text)
	d.check(v, err)
	return duration
}

func (d *decoder) positive(v *value, fallback time.Duration) time.Duration {
	duration := d.duration(v, fallback)
	if duration == 0 {
		d.fail(v, "the duration must be above zero")
	}
	return duration
}

// orNever reads "never" as zero. A written zero could mean at once or never, so it is refused.
func (d *decoder) orNever(v *value, fallback time.Duration) time.Duration {
	if v == nil {
		return fallback
	}
	if !d.is(v, unstable.String, `a duration in quotes, like "5m", or "never"`) || v.text == "never" {
		return 0
	}
	duration, err := ParseDuration(v.text)
	if err != nil {
		d.fail(v, `%w; or write "never"`, err)
	} else if duration == 0 {
		d.fail(v, `the duration must be above zero, or "never"`)
	}
	return duration
}

func (d *decoder) urlPath(v *value) string {
	if !d.is(v, unstable.String, `a path in quotes, like "/health"`) {
		return ""
	}
	d.check(v, checkPath(v.text))
	return v.text
}

func checkPath(path string) error {
	if !strings.HasPrefix(path, "/") {
		return fmt.Errorf(`%.80q must be a path that starts with "/", with no scheme or host`, path)
	}
	if _, err := url.ParseRequestURI(path); err != nil || strings.ContainsAny(path, " #") {
		return fmt.Errorf("%.80q is not a valid URL path; percent-encode spaces and special characters", path)
	}
	return nil
}
