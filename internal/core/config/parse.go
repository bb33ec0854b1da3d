package config

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2/unstable"

	"torpor/internal/core/fault"
	"torpor/internal/core/names"
)

// MaxSize is the largest torpor.toml that any node takes, in bytes. A node's own limit may be lower.
const MaxSize = 1 << 20

// Parse checks a torpor.toml and fills in its defaults. Its errors have the
// code fault.InvalidConfig.
func Parse(text []byte) (Config, error) { return ParseWith(text, Overrides{}) }

// ParseWith is Parse for a file in which some keys are overridden.
func ParseWith(text []byte, overrides Overrides) (Config, error) {
	if len(text) > MaxSize {
		return Config{}, fault.New(fault.InvalidConfig, "%s: the file is larger than %d MiB, the most that --max-config-size allows", FileName, MaxSize>>20)
	}
	root, err := readDocument(normalize(text))
	if err != nil {
		return Config{}, err
	}
	overrides.applyTo(root)
	var d decoder
	c := d.config(root)
	switch {
	case d.err != nil:
		return Config{}, d.err
	case c.Name == "":
		return Config{}, errorAt(1, `the key "name" is missing; add a line like: name = "notes"`)
	case c.Run == nil && !c.HasImage():
		return Config{}, errorAt(1, `the key "run" is missing; add a line like: run = ["./server", "--port", "${PORT}"]`)
	}
	return c, nil
}

func (d *decoder) config(root *value) Config {
	top := d.table(root)
	data, limits, rollout, watchdog := d.table(top["data"]), d.table(top["limits"]), d.table(top["rollout"]), d.table(top["watchdog"])
	listen := choice(d, top["listen"], ListenTCP, ListenUnix, ListenInherit)
	env := d.env(top["env"])
	spelling := func(arg string) error { return checkSpelling(arg, env) }
	pages := d.table(top["pages"])
	image := d.image(top["image"])
	paths := d.places(data["paths"], `["uploads", "/var/lib/wiki"]`, checkSavedPlace)
	pattern := func(text string) error { return checkGlob(text, len(paths) > 0 || image.Ref != "") }
	c := Config{
		Name: d.name(top["name"]),
		Run: d.command(top["run"], func(arg string) error {
			if err := spelling(arg); err != nil {
				return err
			}
			return checkListen(arg, listen)
		}),
		Health:       d.urlPath(top["health"]),
		Listen:       listen,
		Idle:         d.orNever(top["idle"], DefaultIdle),
		Freeze:       d.orNever(top["freeze"], 0),
		StartTimeout: d.positive(top["start_timeout"], 60*time.Second),
		StopTimeout:  d.positive(top["stop_timeout"], 30*time.Second),
		Durability:   choice(d, top["durability"], Sync, Async),
		Sidecar:      d.command(top["sidecar"], spelling),
		Init:         d.command(top["init"], spelling),
		Migrate:      d.command(top["migrate"], spelling),
		QuietPaths:   d.list(top["quiet_paths"], `["/ping"]`, checkQuietPath),
		Env:          env,
		Data: Data{
			Exclude:   d.list(data["exclude"], `["cache/**"]`, pattern),
			Trailing:  d.list(data["trailing"], `["logs/**"]`, pattern),
			Standby:   d.standby(data["standby"]),
			Untouched: d.list(data["untouched"], `["app.db"]`, pattern),
			Retention: d.positive(data["retention"], DefaultRetention),
			Paths:     paths,
			Scratch:   d.places(data["scratch"], `["tmp", "/var/cache/wiki"]`, func(place string) error { return checkScratch(place, paths, image) }),
		},
		Limits: Limits{
			Memory:    d.size(limits["memory"]),
			CPU:       d.cores(limits["cpu"]),
			Disk:      d.size(limits["disk"]),
			Processes: d.count(limits["processes"], 0),
			OpenFiles: d.count(limits["open_files"], 0),
		},
		Rollout: Rollout{
			Swap:        choice(d, rollout["swap"], SwapHold, SwapOverlap),
			Settle:      d.duration(rollout["settle"], 10*time.Second),
			Concurrency: d.count(rollout["concurrency"], 4),
			Tolerate:    d.between(rollout["tolerate"], 0, maxTolerate, 0),
		},
		Watchdog: Watchdog{
			Interval: d.orNever(watchdog["interval"], 10*time.Second),
			Timeout:  d.positive(watchdog["timeout"], 5*time.Second),
			Failures: d.count(watchdog["failures"], 3),
		},
		Schedules:  d.schedules(top["schedule"], spelling),
		Port:       d.port(top["port"]),
		StopSignal: d.signal(top["stop_signal"]),
		Network:    d.network(d.table(top["network"])),
		Image:      image,

		HealthContains: d.healthText(top["health_contains"]),
		ReadyDelay:     d.duration(top["ready_delay"], 0),
		Static:         d.static(top["static"]),
		Edge:           Edge{Deny: d.denied(d.table(top["edge"])["deny"])},
		Pages:          Pages{Stopped: d.page(pages["stopped"]), Failed: d.page(pages["failed"])},
	}
	c.CustomerEnv = d.customerEnv(top["customer_env"])
	d.checkPort(top["port"], c)
	d.hibernation(top, &c)
	return c
}

func (d *decoder) name(v *value) string {
	if !d.is(v, unstable.String, `a name in quotes, like "notes"`) {
		return ""
	}
	name, err := names.App(v.text)
	d.check(v, err)
	return name
}

func (d *decoder) command(v *value, check func(string) error) []string {
	args := d.list(v, `["./program", "argument"]`, check)
	if v != nil && len(args) == len(v.items) && (len(args) == 0 || strings.TrimSpace(args[0]) == "") {
		d.fail(v, `the list must start with a program, like ["./program", "argument"]`)
	}
	return args
}

func (d *decoder) env(v *value) map[string]string {
	if !d.is(v, unstable.Table, "an [env] table") || len(v.items) == 0 {
		return nil
	}
	env := map[string]string{}
	for _, entry := range v.items {
		switch {
		case v.header && slices.Contains(keys[""], entry.key):
			d.unknown(v, entry)
		case !envName.MatchString(entry.key):
			d.failAt(entry.line, "env: %.80q is not a variable name; use letters, digits and underscores, and no digit first", entry.key)
		case slices.Contains(reserved, entry.key):
			d.fail(entry, "Torpor sets %s itself; remove this line", entry.key)
		case isPlainWord(entry) || d.is(entry, unstable.String, "a string in quotes"):
			env[entry.key] = entry.text
			d.check(entry, checkSpelling(entry.text, nil))
		}
	}
	return env
}

// isPlainWord reports whether v has only one reading as text, which 1.10 and 0x10 do not.
func isPlainWord(v *value) bool {
	return v.kind == unstable.Bool || v.kind == unstable.Integer && strings.Trim(v.text, "-0123456789") == ""
}

func (d *decoder) size(v *value) int64 {
	if !d.is(v, unstable.String, `a size in quotes, like "512MiB"`) {
		return 0
	}
	size, err := ParseSize(v.text)
	d.check(v, err)
	if size < 1<<20 {
		d.fail(v, `%.80q is less than 1MiB; write a size with its unit, like "512MiB"`, v.text)
	}
	return size
}

func (d *decoder) standby(v *value) Standby {
	switch {
	case !d.is(v, unstable.Bool, "true or false"):
		return ""
	case v.text == "true":
		return StandbyAlways
	}
	return StandbyNever
}

// maxTolerate bounds the failure book, which has an entry for each failed host and is kept in every node's memory.
const maxTolerate = 1000

func (d *decoder) count(v *value, fallback int) int { return d.between(v, 1, math.MaxInt32, fallback) }

func (d *decoder) between(v *value, least, most int64, fallback int) int {
	if !d.is(v, unstable.Integer, "a whole number with no quotes") {
		return fallback
	}
	n, err := strconv.ParseInt(v.text, 0, 32)
	if err != nil || n < least || n > most {
		d.fail(v, "expected a number from %d to %d, not %.80s", least, most, v.text)
	}
	return int(n)
}

func checkQuietPath(path string) error {
	if strings.Contains(path, "?") {
		return fmt.Errorf("%.80q has a query; give the path alone", path)
	}
	if strings.Contains(path, "*") {
		return cmp.Or(checkPath(path), checkCombinations(path))
	}
	return checkPath(path)
}

// checkGlob takes a pattern that starts with "/" or "./" only from an app that has saved folders there.
func checkGlob(pattern string, hasPaths bool) error {
	if pattern == "" || !doublestar.ValidatePattern(pattern) {
		return fmt.Errorf(`%.80q is not a valid pattern; write one like "cache/**" or "*.tmp"`, pattern)
	}
	parts := strings.Split(pattern, "/")
	if hasPaths && len(parts) > 1 && (parts[0] == "" || parts[0] == ".") {
		parts = parts[1:]
	}
	if strings.HasPrefix(pattern, "${") || slices.ContainsFunc(parts, func(part string) bool {
		return part == "" || part == "." || part == ".."
	}) {
		return fmt.Errorf(`%.80q can never match; write it relative to the data folder, like "cache/**", or to HOME, like "~/.npm/**"`, pattern)
	}
	return checkCombinations(pattern)
}
