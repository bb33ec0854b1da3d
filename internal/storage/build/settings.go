package build

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/user"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
)

const (
	maxVolumes  = 64
	maxUserFile = 4 << 20
)

// configure completes cfg with what the image says.
func (i *Image) configure(cfg *config.Config, open opener) error {
	if err := i.fill(cfg, open); err != nil {
		return fault.New(fault.InvalidBuild, "the image %.200s: %w", cfg.Image.Ref, err)
	}
	return nil
}

func (i *Image) fill(cfg *config.Config, open opener) (err error) {
	texts := strings.Join(slices.Concat(i.Command, i.Env, i.Volumes, i.Ports, []string{i.WorkDir, i.User, i.StopSignal}), " ")
	switch {
	case len(texts) > MaxSettings:
		return fmt.Errorf("its command and environment are over the fixed limit of %d KiB", MaxSettings>>10)
	case strings.Contains(texts, "\x00"):
		return errors.New("its configuration has a NUL character")
	case len(i.Command) == 0 && len(cfg.Run) == 0:
		return fmt.Errorf(`it has no entrypoint or command; add a line like run = ["/app/server"] to %s`, config.FileName)
	}
	image := &cfg.Image
	image.Digest, image.Architecture, image.Command = i.Digest, i.Architecture, i.Command
	image.WorkDir = path.Join("/", i.WorkDir)
	for _, pair := range i.Env {
		if strings.Index(pair, "=") > 0 {
			image.Env = append(image.Env, pair)
		}
	}
	if err := i.findUser(image, open); err != nil {
		return err
	}
	image.Volumes, err = i.savedVolumes(cfg.Data.Scratch)
	if err != nil {
		return err
	}
	if cfg.StopSignal == "" && i.StopSignal != "" {
		cfg.StopSignal, err = config.ParseSignal(i.StopSignal)
		if err != nil {
			return fmt.Errorf("%w as stop_signal in %s", err, config.FileName)
		}
	}
	if cfg.Port == 0 && cfg.Listen == config.ListenTCP {
		cfg.Port, err = i.choosePort(*cfg)
	}
	return err
}

func (i *Image) findUser(image *config.Image, open opener) error {
	passwd, err := i.userFile("etc/passwd", open)
	if err != nil {
		return err
	}
	group, err := i.userFile("etc/group", open)
	if err != nil {
		return err
	}
	found, err := user.GetExecUser(i.User, &user.ExecUser{Home: "/"}, passwd, group)
	if err != nil {
		return fmt.Errorf("its user %.80q is not known to its /etc/passwd and /etc/group: %s", i.User, fault.Excerpt(err.Error()))
	}
	for _, id := range append([]int{found.Uid, found.Gid}, found.Sgids...) {
		if id < 0 || id >= config.ImageIDs {
			return fmt.Errorf("its user %.80q has the user or group id %d, and an image's ids end at %d; build it with a lower one", i.User, id, config.ImageIDs-1)
		}
	}
	if len(found.Home) > MaxPath || strings.Contains(found.Home, "\x00") {
		return fmt.Errorf("its user %.80q has a home folder that is no path", i.User)
	}
	image.UID, image.GID = found.Uid, found.Gid
	image.Home = strings.ToValidUTF8(path.Join("/", found.Home), "?")
	image.Groups = slices.Compact(slices.Sorted(slices.Values(found.Sgids)))
	return nil
}

// userFile is empty if the image has no such file.
func (i *Image) userFile(name string, open opener) (io.Reader, error) {
	name, where := i.Files.resolveAsRoot(name)
	if i.Files[name].Kind == HardLink {
		name = i.Files[name].Target
	}
	if where != inside || !i.Files[name].isFile() {
		return strings.NewReader(""), nil
	}
	text, err := open.readStart(location{inImage: true, name: name}, maxUserFile)
	return bytes.NewReader(text), err
}

// savedVolumes leaves out those that torpor.toml names as scratch, and /run, which starts empty in any case.
func (i *Image) savedVolumes(scratch []string) ([]string, error) {
	var volumes []string
	for _, volume := range i.Volumes {
		volume = path.Join("/", volume)
		switch {
		case volume == "/", len(volume) > MaxPath:
			return nil, fmt.Errorf("its volume %.80q cannot be a saved folder", volume)
		case volume == "/run", volume == "/var/run", slices.Contains(scratch, volume):
			continue
		}
		if err := config.CheckMountable(volume); err != nil {
			return nil, fmt.Errorf("its volume %w", err)
		}
		volumes = append(volumes, volume)
	}
	slices.Sort(volumes)
	volumes = slices.Compact(volumes)
	if len(volumes) > maxVolumes {
		return nil, fmt.Errorf("it has more than the fixed limit of %d volumes", maxVolumes)
	}
	return volumes, nil
}

// notHTTP lists the ports that images expose beside their web server: for TLS, SSH, mail, DNS, MQTT, databases and Caddy's administration.
var notHTTP = []int{21, 22, 25, 53, 110, 143, 443, 465, 587, 993, 995, 1883, 2019, 2222, 3306, 5432, 6379, 8443, 9443, 11211, 27017}

var namesPort = regexp.MustCompile(`\$\{?PORT\b`)

// choosePort returns zero if the app listens where ${PORT} says, so that the node chooses.
func (i *Image) choosePort(cfg config.Config) (int, error) {
	own := slices.Clone(cfg.Run)
	for _, value := range cfg.Env {
		own = append(own, value)
	}
	if slices.ContainsFunc(own, namesPort.MatchString) {
		return 0, nil
	}
	exposed := i.tcpPorts()
	likely := slices.DeleteFunc(slices.Clone(exposed), func(port int) bool { return slices.Contains(notHTTP, port) })
	preset := i.presetPort()
	var port int
	switch {
	case len(exposed) == 1:
		port = exposed[0]
	case preset != 0 && (len(exposed) == 0 || slices.Contains(exposed, preset)):
		port = preset
	case len(likely) == 1:
		port = likely[0]
	case slices.Contains(likely, 80):
		port = 80
	case len(cfg.Run) == 0 && slices.ContainsFunc(i.Command, namesPort.MatchString):
		return 0, nil
	case len(exposed) == 0:
		return 0, fmt.Errorf("it exposes no TCP port; say where it serves HTTP, with --port 8080, or with port = 8080 in %s", config.FileName)
	default:
		return 0, fmt.Errorf("it exposes the ports %.200s; say which serves HTTP, with --port %d, or with port = %[2]d in %s",
			strings.Trim(fmt.Sprint(exposed), "[]"), append(likely, exposed...)[0], config.FileName)
	}
	if slices.Contains(cfg.Network.LocalPorts, port) {
		return 0, fmt.Errorf("its port %d is also in [network] local_ports, where it leads to the machine", port)
	}
	if cfg.Network.Shared && cfg.Rollout.Swap == config.SwapOverlap {
		return 0, fmt.Errorf(`two builds cannot overlap on its port %d of the machine's network; remove [network] mode, or use swap = "hold"`, port)
	}
	return port, nil
}

func (i *Image) tcpPorts() []int {
	var ports []int
	for _, exposed := range i.Ports {
		number, protocol, _ := strings.Cut(exposed, "/")
		if port := parsePort(number); port != 0 && strings.EqualFold(cmp.Or(protocol, "tcp"), "tcp") {
			ports = append(ports, port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// presetPort returns the image's own value of PORT, or zero.
func (i *Image) presetPort() (port int) {
	for _, pair := range i.Env {
		if value, isPort := strings.CutPrefix(pair, "PORT="); isPort {
			port = parsePort(value)
		}
	}
	return port
}

// parsePort returns zero for what is no port.
func parsePort(text string) int {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return int(port)
}
