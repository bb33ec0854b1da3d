package config

import (
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// The fixed limits on what a wake must mount or listen on.
const (
	maxPlaces     = 64
	maxPlaceBytes = 1024
	maxLocalPorts = 64
)

// stopSignals are the signals that an app can catch and that servers take as a request to stop, by their numbers on Linux.
var stopSignals = map[int]string{1: "SIGHUP", 2: "SIGINT", 3: "SIGQUIT", 9: "SIGKILL", 10: "SIGUSR1", 12: "SIGUSR2", 15: "SIGTERM", 28: "SIGWINCH", 30: "SIGPWR"}

// ParseSignal returns the full name of a stop signal, given as "SIGQUIT", "quit" or "3".
func ParseSignal(text string) (string, error) {
	for number, name := range stopSignals {
		if upper := strings.ToUpper(text); upper == name || "SIG"+upper == name || text == strconv.Itoa(number) {
			return name, nil
		}
	}
	return "", fmt.Errorf(`%.80q is not a signal that can stop an app; write one like "SIGTERM", "SIGINT" or "SIGQUIT"`, text)
}

func (d *decoder) signal(v *value) string {
	if !d.is(v, unstable.String, `a signal in quotes, like "SIGINT"`) {
		return ""
	}
	name, err := ParseSignal(v.text)
	d.check(v, err)
	return name
}

func (d *decoder) image(v *value) Image {
	if !d.is(v, unstable.String, `an image in quotes, like "registry.example/team/wiki:1.4"`) {
		return Image{}
	}
	if strings.TrimSpace(v.text) == "" {
		d.fail(v, "the image's name is empty")
	}
	return Image{Ref: strings.TrimSpace(v.text)}
}

func (d *decoder) port(v *value) int {
	if !d.is(v, unstable.Integer, "a port with no quotes, like 8080") {
		return 0
	}
	n, err := strconv.ParseUint(v.text, 0, 16)
	if err != nil || n == 0 {
		d.fail(v, "expected a port from 1 to 65535, not %.80s", v.text)
	}
	return int(n)
}

func (d *decoder) checkPort(v *value, c Config) {
	switch {
	case v == nil:
	case c.Listen != ListenTCP:
		d.fail(v, "a fixed port needs listen = %q, but listen is %q", ListenTCP, c.Listen)
	case slices.Contains(c.Network.LocalPorts, c.Port):
		d.fail(v, "%d is also in [network] local_ports, where it leads to the machine", c.Port)
	case c.Network.Shared && c.Rollout.Swap == SwapOverlap:
		d.fail(v, `two builds cannot overlap on one port of the machine's network; remove [network] mode, or use swap = "hold"`)
	}
}

func (d *decoder) network(table map[string]*value) Network {
	n := Network{Shared: choice(d, table["mode"], "private", "host") == "host"}
	ports := table["local_ports"]
	if !d.is(ports, unstable.Array, "a list like [5432, 6379]") {
		return n
	}
	if len(ports.items) > maxLocalPorts {
		d.fail(ports, "the list has more than the fixed limit of %d ports", maxLocalPorts)
		return n
	}
	for _, item := range ports.items {
		if port := d.port(item); !slices.Contains(n.LocalPorts, port) {
			n.LocalPorts = append(n.LocalPorts, port)
		}
	}
	return n
}

func (d *decoder) cores(v *value) int64 {
	if v == nil || v.kind != unstable.Integer && !d.is(v, unstable.Float, "a number of cores with no quotes, like 0.5 or 2") {
		return 0
	}
	cores, err := strconv.ParseFloat(v.text, 64)
	if inRange := cores >= 0.01 && cores <= 4096; err != nil || !inRange {
		d.fail(v, "expected a number of cores from 0.01 to 4096, not %.80s", v.text)
		return 0
	}
	return int64(math.Round(cores * 1000))
}

// places reads a list of folders, and returns each as a clean path that is absolute or relative to the build.
func (d *decoder) places(v *value, example string, check func(string) error) []string {
	places := d.list(v, example, func(text string) error {
		if err := checkPlace(text); err != nil {
			return err
		}
		return check(cleanPlace(text))
	})
	if len(places) > maxPlaces {
		d.fail(v, "the list has more than the fixed limit of %d folders", maxPlaces)
	}
	for i, text := range places {
		places[i] = cleanPlace(text)
	}
	return places
}

func cleanPlace(text string) string {
	if rest, inBuild := strings.CutPrefix(text, "${BUILD_DIR}"); inBuild {
		text = "./" + rest
	}
	return path.Clean(text)
}

func checkPlace(text string) error {
	place := cleanPlace(text)
	switch {
	case strings.TrimSpace(text) == "":
		return errors.New("a folder's path is empty")
	case len(place) > maxPlaceBytes:
		return fmt.Errorf("%.80q is longer than the fixed limit of %d bytes", text, maxPlaceBytes)
	case Within(place, "~"), Within(place, "${DATA_DIR}"):
		return fmt.Errorf("%.80q is writable and saved already; to leave some of it unsaved, use [data] exclude", text)
	case strings.Contains(place, "${"), strings.ContainsAny(place, `*?\`):
		return fmt.Errorf(`%.80q must be one folder, with forward slashes and no pattern or variable`, text)
	case Within(place, ".."):
		return fmt.Errorf("%.80q is outside the build; write its absolute path", text)
	}
	return CheckMountable(place)
}

// CheckMountable refuses a place in the folders that the kernel or Torpor fills.
func CheckMountable(place string) error {
	for _, reserved := range []string{"/proc", "/sys", "/dev", "/run/torpor"} {
		if Within(place, reserved) {
			return fmt.Errorf("%.80q cannot be replaced, because the node provides %s", place, reserved)
		}
	}
	return nil
}

func checkSavedPlace(place string) error {
	if place == "/run" {
		return errors.New(`"/run" contains Torpor's own folders; name a folder in it`)
	}
	if place == "." || place == "/" {
		return fmt.Errorf(`%q would save the app's programs with its data, and no deploy could change them; name the folders that it writes to, like "uploads"`, place)
	}
	return nil
}

func checkScratch(place string, saved []string, image Image) error {
	switch {
	case place == "/" && image.Ref == "":
		return errors.New(`"/" needs an image; name the folders that the app writes to`)
	case place == "/run" && image.Ref == "":
		return errors.New(`"/run" contains Torpor's own folders; name a folder in it`)
	case slices.Contains(saved, place):
		return fmt.Errorf("%.80q is also in [data] paths; a folder is either saved or emptied", place)
	}
	return nil
}

// Within reports whether a clean path is folder, or lies below it. Every relative path is within ".".
func Within(place, folder string) bool {
	switch folder {
	case "/":
		return path.IsAbs(place)
	case ".":
		return !path.IsAbs(place)
	}
	return place == folder || strings.HasPrefix(place, folder+"/")
}
