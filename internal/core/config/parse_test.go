package config

import (
	"encoding/binary"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"torpor/internal/core/fault"
)

const minimal = "name = \"notes\"\nrun = [\"./app\"]\n"

const full = `name = "acme/notes"
run = ["./app", "${SOCKET}"]
health = "/up?deep=1"
listen = "unix"
idle = "never"
freeze = "30s"
start_timeout = "2m"
stop_timeout = "1s"
durability = "async"
sidecar = ["sh", "-c", "port=1; echo ${port} ${OTHER}"]
init = ["./seed"]
migrate = ["./migrate"]
quiet_paths = ["/ping"]
limits = { memory = "512MiB" }
data.exclude = ["cache/**", "~/.npm"]
data.trailing = ["logs/**", "~/*.log"]
data.standby = true
data.untouched = ["~/app.db"]
data.retention = "1w1d"

[env]
ORIGIN = "https://${HOST}/é"
WORKERS = 4

[rollout]
swap = "overlap"
settle = "0s"
concurrency = 1_0
tolerate = 2

[watchdog]
interval = "never"
timeout = "2s"
failures = 5

[[schedule]]
cron = "0 3 * * *"
timezone = "Europe/Berlin"
path = "/a"

[[schedule]]
cron = "@hourly"
path = "/b"
`

func inUTF16(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func TestUnsetKeysTakeTheirDefaults(t *testing.T) {
	want := Config{
		Name: "default/notes", Run: []string{"./app"}, Listen: ListenTCP, Idle: 5 * time.Minute,
		StartTimeout: time.Minute, StopTimeout: 30 * time.Second, Durability: Sync,
		Data: Data{Retention: 168 * time.Hour}, Rollout: Rollout{SwapHold, 10 * time.Second, 4, 0},
		Watchdog: Watchdog{10 * time.Second, 5 * time.Second, 3},
	}
	if got, err := Parse([]byte(minimal)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestEveryKeyIsReadHoweverTheFileWasSaved(t *testing.T) {
	want := Config{
		Name: "acme/notes", Run: []string{"./app", "${SOCKET}"}, Health: "/up?deep=1", Listen: ListenUnix,
		Freeze: 30 * time.Second, StartTimeout: 2 * time.Minute, StopTimeout: time.Second, Durability: Async,
		Sidecar: []string{"sh", "-c", "port=1; echo ${port} ${OTHER}"}, Init: []string{"./seed"}, Migrate: []string{"./migrate"},
		QuietPaths: []string{"/ping"}, Env: map[string]string{"ORIGIN": "https://${HOST}/é", "WORKERS": "4"},
		Data: Data{
			Exclude: []string{"cache/**", "~/.npm"}, Trailing: []string{"logs/**", "~/*.log"}, Untouched: []string{"~/app.db"}, Retention: 192 * time.Hour,
			Standby: StandbyAlways,
		},
		Limits: Limits{Memory: 512 << 20}, Rollout: Rollout{SwapOverlap, 0, 10, 2},
		Watchdog: Watchdog{0, 2 * time.Second, 5}, Schedules: []Schedule{{Cron: "0 3 * * *", Zone: "Europe/Berlin", Path: "/a"}, {Cron: "@hourly", Path: "/b"}},
	}
	crlf := strings.ReplaceAll(full, "\n", "\r\n")
	for form, text := range map[string]string{
		"LF": full, "CRLF": crlf, "CR": strings.ReplaceAll(full, "\n", "\r"), "CRCRLF": strings.ReplaceAll(full, "\n", "\r\r\n"),
		"BOM": "\ufeff" + crlf, "two BOMs": "\ufeff\ufeff" + full,
		"UTF-16 LE": inUTF16(binary.LittleEndian, crlf), "UTF-16 BE": inUTF16(binary.BigEndian, full),
	} {
		if got, err := Parse([]byte(text)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", form, got, err)
		}
	}
}

func TestErrorsNameTheLineAndTheKey(t *testing.T) {
	for text, want := range map[string]string{
		`helth = "/"`:                             `3: unknown key "helth"; did you mean "health"\?$`,
		"[rollout]\nswop = 1":                     `4: unknown key "swop" in \[rollout\]; did you mean "swap"`,
		"[limit]":                                 `3: .*did you mean "limits"`,
		"[data]\nidle = '1m'":                     `4: "idle" is a top-level key, but it is below \[data\]`,
		"[env]\nidle = '1m'":                      `4: "idle" is a top-level key, but it is below \[env\]`,
		"memory = '1GB'":                          `3: .*"memory" belongs below \[limits\]`,
		"```":                                     "3: invalid TOML: .*the line is: ```$",
		"idle = '5m'\x00":                         `3: invalid TOML: .*the line is: idle = '5m'\\x00$`,
		"# caf\xe9":                               `3: invalid TOML: .*UTF-8.*the line is: # caf\\xe9$`,
		"idle =\u00a0'5m'":                        `3: invalid TOML: .*the line is: idle =\\u00a0'5m'$`,
		"idle = 300":                              `3: idle: expected a duration in quotes`,
		"idle = 5m":                               `3: invalid TOML: .*the line is: idle = 5m$`,
		"idle = '0s'":                             `3: idle: .*"never"`,
		"idle = “5m”":                             `3: invalid TOML: .*the line is: idle = “5m”$`,
		"stop_timeout = 'soon'":                   `3: stop_timeout: "soon" is not a duration`,
		"name = 'again'":                          `3: invalid TOML: .*already.*the line is: name = 'again'$`,
		"listen = 'udp'":                          `3: listen: expected "tcp" or "unix" or "inherit"`,
		"health = 'up'":                           `3: health: .*starts with "/"`,
		"init = './seed'":                         `3: init: expected a list`,
		"init = []":                               `3: init: .*must start with a program`,
		"init = [\n'a',\n7]":                      `5: init: expected a string`,
		`init = ["a\u0000"]`:                      `3: init: .*NUL`,
		"init = ['a', '${DATADIR}']":              `3: init: .*did you mean \$\{DATA_DIR\}`,
		"[env]\nPORT = '1'":                       `4: env.PORT: Torpor sets PORT`,
		"[env]\n'A=B' = '1'":                      `4: env: "A=B" is not a variable name`,
		"[env]\nV = 1.10":                         `4: env.V: expected a string`,
		"[data]\nexclude = ['[a']":                `4: data.exclude: .*not a valid pattern`,
		"[data]\nexclude = ['/cache']":            `4: data.exclude: .*never match`,
		"[data]\ntrailing = ['${HOME}/a']":        `4: data.trailing: .*never match.*"~/`,
		"[data]\nstandby = 'yes'":                 `4: data.standby: .*true or false`,
		"[data]\ntrailing = ['~/../a']":           `4: data.trailing: .*never match`,
		"[data]\nuntouched = ['~/']":              `4: data.untouched: .*never match`,
		"[limits]\nmemory = '512'":                `4: limits.memory: .*unit`,
		"[rollout]\ntolerate = -1":                `4: rollout.tolerate: expected a number from 0 to 1000`,
		"[rollout]\ntolerate = 1001":              `4: rollout.tolerate: expected a number from 0 to 1000`,
		"[rollout]\ntolerate = \"5%\"":            `4: rollout.tolerate: `,
		"[rollout]\nconcurrency = 0":              `4: rollout.concurrency: `,
		"[schedule]":                              `3: schedule: .*double brackets`,
		"[[schedule]]\npath = '/'":                `3: schedule: the key "cron" is missing`,
		"[watchdog]\nintervall = '1s'":            `4: .*did you mean "interval"`,
		"[watchdog]\ninterval = 10":               `4: watchdog.interval: `,
		"[watchdog]\ntimeout = '0s'":              `4: watchdog.timeout: `,
		"[watchdog]\nfailures = 0":                `4: watchdog.failures: `,
		"failures = 3":                            `3: .*"failures" belongs below \[watchdog\]`,
		"[[schedule]]\ntimezone = 'Mars/Base'":    `4: schedule.timezone: .*Mars/Base`,
		"[[schedule]]\ntimezone = 'Local'":        `4: schedule.timezone: `,
		"[[schedule]]\ntimezone = 2":              `4: schedule.timezone: .*in quotes`,
		"[[schedule]]\ncorn = ''":                 `4: .*did you mean "cron"`,
		"[[schedule]]\ncron = '61 * * * *'":       `4: schedule.cron: .*not a schedule`,
		"[[schedule]]\ncron = '0 0 30 2 *'":       `4: schedule.cron: .*never comes`,
		"[[schedule]]\ncron = 'TZ=Europe/Berlin'": `4: schedule.cron: .*timezone = `,
	} {
		wantError(t, minimal+text, want)
	}
	wantError(t, minimal+"data.exclude = ['"+strings.Repeat("{a,b}", 10)+"']", `3: data.exclude: .*1000 combinations`)
	wantError(t, minimal+strings.Repeat("a.", maxItems)+"a = 1", `3: .*20000 keys and values`)
	wantError(t, minimal+strings.Repeat("[[schedule]]\n", maxItems), `\d+: .*20000 keys and values`)
	wantError(t, minimal+"a = "+strings.Repeat("[", 100_000), `3: invalid TOML: .*nested`)
	wantError(t, "", `1: the key "name" is missing`)
	wantError(t, "name = 'a'", `1: the key "run" is missing`)
	wantError(t, "name = 'A'", `1: name: .*lower case`)
	wantError(t, "run = ['a', '${SOCKET}']", `1: run: .*needs listen = "unix"`)
	wantError(t, "listen = 'unix'\nrun = ['a', '${PORT}']", `2: run: .*use \$\{SOCKET\}`)
	wantError(t, minimal+strings.Repeat("\n", MaxSize), ` .*1 MiB.*--max-config-size`)
}

func wantError(t *testing.T, text, want string) {
	t.Helper()
	_, err := Parse([]byte(text))
	if fault.CodeOf(err) != fault.InvalidConfig || !regexp.MustCompile("^torpor.toml:"+want).MatchString(err.Error()) {
		t.Errorf("%.80q: got %v; want %s", text, err, want)
	}
}

func TestExpansionIsNotRecursiveAndLeavesShellVariables(t *testing.T) {
	v := Vars{Port: "1", Socket: "s", DataDir: "${PORT}", BuildDir: "b", Host: "h"}
	got := v.Expand("${PORT} ${SOCKET} ${DATA_DIR} ${BUILD_DIR} ${HOST} $PORT ${X} ${PORT:-2} ${")
	if got != "1 s ${PORT} b h $PORT ${X} ${PORT:-2} ${" {
		t.Error(got)
	}
}

func TestUnitsAreReadOrRefused(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"1.5d": 36 * time.Hour, "1h 30m": 90 * time.Minute, "5ms": 5 * time.Millisecond, "5": 0, "-1s": 0, "1M": 0, "99999w": 0,
	} {
		if got, err := ParseDuration(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]int64{"1KiB": 1024, "1.5 gb": 15e8, "7": 7, "1,5GB": 0, "-1": 0, "9EiB": 0, "": 0} {
		if got, err := ParseSize(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
}
