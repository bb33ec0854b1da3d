package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"torpor/internal/core/config"
	"torpor/internal/serve/client"
	"torpor/internal/serve/wire"
)

// settingFlags has a flag for each key of torpor.toml that a host may override.
var settingFlags = []struct {
	name, key string
	number    bool
	usage     string
}{
	{"idle", "idle", false, "stop the host after `DURATION` without requests, or never"},
	{"hibernate", "hibernate", false, "hibernate the host after `DURATION` without requests, or never"},
	{"memory", "limits.memory", false, "limit the host's memory to `SIZE`"},
	{"cpu", "limits.cpu", true, "limit the host to `CORES`, such as 0.5"},
	{"disk", "limits.disk", false, "limit the host's files to `SIZE`"},
	{"processes", "limits.processes", true, "limit the host to `N` processes and threads"},
	{"open-files", "limits.open_files", true, "limit each of the host's processes to `N` open files"},
}

func addSettingFlags(cmd *cobra.Command, settings *wire.Settings) {
	fields := settings.ByKey()
	for _, flag := range settingFlags {
		cmd.Flags().Var(parsedFlag{func(text string) (err error) {
			*fields[flag.key], err = literalOf(text, flag.number)
			return err
		}}, flag.name, flag.usage)
	}
}

// literalOf spells a flag's value in JSON. The node judges it.
func literalOf(text string, isNumber bool) (string, error) {
	if !isNumber {
		literal, err := json.Marshal(text)
		return string(literal), err
	}
	number, err := strconv.ParseFloat(text, 64)
	literal := strconv.FormatFloat(number, 'f', -1, 64)
	if err != nil || !json.Valid([]byte(literal)) {
		return "", errors.New("it must be a number")
	}
	return literal, nil
}

func addLabelFlag(cmd *cobra.Command, labels map[string]string) {
	cmd.Flags().Var(parsedFlag{func(text string) error {
		key, value, hasValue := strings.Cut(text, "=")
		labels[key] = value
		// JSON would silently alter invalid UTF-8.
		if !hasValue || !utf8.ValidString(text) {
			return errors.New("it must be KEY=VALUE, in UTF-8")
		}
		return nil
	}}, "label", "give the host the label `KEY=VALUE`; may be repeated")
}

// hostSetFlags is what "host set" was given.
type hostSetFlags struct {
	settings       wire.Settings
	labels         map[string]string
	unset, unlabel []string
}

func (c *console) hostSetCommand() *cobra.Command {
	given := hostSetFlags{labels: map[string]string{}}
	var req wire.HostChange
	cmd := c.change("set NAME", "Override idle, hibernate and the limits for one host, and change its labels",
		"torpor host set acme.localhost --idle 1h --memory 1GiB --label plan=pro\ntorpor host set acme.localhost --unset idle,memory --unlabel plan",
		func(ctx context.Context, node *client.Client, args []string, timeout time.Duration) error {
			stop := c.busy("Changing " + args[0])
			host, err := node.ChangeHost(ctx, args[0], req, timeout)
			stop()
			if err != nil {
				return err
			}
			return c.result(host, "%s", details([][2]string{
				{"Name", host.Name}, {"Settings", cmp.Or(describeSettings(host.Settings), "none")}, {"Labels", cmp.Or(describeLabels(host.Labels), "none")},
			}))
		})
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		req, err = given.request()
		return err
	}
	addSettingFlags(cmd, &given.settings)
	addLabelFlag(cmd, given.labels)
	cmd.Flags().StringSliceVar(&given.unset, "unset", nil, "let `SETTINGS`, such as idle,memory, follow the app again")
	cmd.Flags().StringSliceVar(&given.unlabel, "unlabel", nil, "remove the labels with these `KEYS`")
	return cmd
}

func (f hostSetFlags) request() (wire.HostChange, error) {
	req := wire.HostChange{Settings: f.settings, Labels: map[string]*string{}}
	fields := req.Settings.ByKey()
	for _, name := range trimmed(f.unset) {
		key, err := settingKey(name)
		if err != nil {
			return req, err
		}
		if field := *fields[key]; field != "" && field != wire.Unset {
			return req, Usagef("%s is both set and unset", name)
		}
		*fields[key] = wire.Unset
	}
	for key, value := range f.labels {
		req.Labels[key] = &value
	}
	for _, key := range trimmed(f.unlabel) {
		if req.Labels[key] != nil {
			return req, Usagef("the label %s is both set and removed", key)
		}
		req.Labels[key] = nil
	}
	if req.Settings == (wire.Settings{}) && len(req.Labels) == 0 {
		return req, Usagef("torpor host set needs something to change, such as --idle 1h, --label plan=pro or --unset idle")
	}
	return req, nil
}

// settingKey takes the name of a setting's flag, or its key in torpor.toml with or without the table.
func settingKey(name string) (string, error) {
	var known []string
	for _, flag := range settingFlags {
		if name == flag.name || name == flag.key || "limits."+name == flag.key {
			return flag.key, nil
		}
		known = append(known, flag.name)
	}
	return "", Usagef("--unset takes %s, not %.80q; to remove a label, use --unlabel", strings.Join(known, ", "), name)
}

func describeSettings(settings wire.Settings) string {
	var parts []string
	fields := settings.ByKey()
	for _, key := range config.SettingKeys {
		if literal := *fields[key]; literal != "" {
			parts = append(parts, key+"="+strings.Trim(literal, `"`))
		}
	}
	return strings.Join(parts, ", ")
}

func describeLabels(labels map[string]string) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		parts = append(parts, key+"="+labels[key])
	}
	return strings.Join(parts, ", ")
}
