package config

import (
	"reflect"
	"strings"
	"testing"
)

func TestTheSandboxKeysAreRead(t *testing.T) {
	c, err := Parse([]byte(minimal + `port = 80
stop_signal = "quit"
[network]
local_ports = [5432, 5432, 6379]
[data]
paths = ["./uploads/", "${BUILD_DIR}/media", "/var/lib//wiki"]
scratch = [".", "/var/cache/wiki"]
exclude = ["/var/lib/wiki/cache/**", "./uploads/*.part"]
[limits]
cpu = 0.25
processes = 64
disk = "1GiB"
open_files = 4096
`))
	if err != nil {
		t.Fatal(err)
	}
	got := []any{c.Port, c.StopSignal, c.Network, c.Data.Paths, c.Data.Scratch, c.Limits}
	want := []any{
		80, "SIGQUIT", Network{LocalPorts: []int{5432, 6379}}, []string{"uploads", "media", "/var/lib/wiki"}, []string{".", "/var/cache/wiki"},
		Limits{CPU: 250, Processes: 64, Disk: 1 << 30, OpenFiles: 4096},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAnImageNeedsNoRunAndMayBeWritableThroughout(t *testing.T) {
	c, err := Parse([]byte("name = 'wiki'\nimage = 'wiki:1'\ndata.scratch = ['/']\nnetwork.mode = 'host'"))
	if err != nil || c.Image.Ref != "wiki:1" || !c.Network.Shared {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestAMistakeInASandboxKeyIsNamed(t *testing.T) {
	for lines, want := range map[string]string{
		"port = 70000":                             "from 1 to 65535",
		"port = '80'":                              "no quotes",
		"port = 80\nlisten = 'inherit'":            "needs listen",
		"port = 80\nnetwork.local_ports = [80]":    "also in [network] local_ports",
		"stop_signal = 'SIGSTOP'":                  "not a signal that can stop",
		"network.mode = 'bridge'":                  `"private" or "host"`,
		"limits.cpu = 0":                           "from 0.01",
		"limits.cpu = nan":                         "from 0.01",
		"limits.cpu = '50%'":                       "number of cores",
		"data.paths = ['.']":                       "no deploy could change them",
		"data.paths = ['../x']":                    "outside the build",
		"data.paths = ['uploads/**']":              "no pattern",
		"data.paths = ['~/.app']":                  "saved already",
		"data.paths = ['/proc/x']":                 "the node provides /proc",
		"data.paths = ['']":                        "empty",
		"data.scratch = ['/']":                     "needs an image",
		"data = {paths = ['a'], scratch = ['a/']}": "either saved or emptied",
		"data.exclude = ['/var/x']":                "can never match",
		"port = 80\nnetwork.mode = 'host'\nrollout.swap = 'overlap'": "cannot overlap",
	} {
		if _, err := Parse([]byte(minimal + lines)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", lines, err, want)
		}
	}
}
