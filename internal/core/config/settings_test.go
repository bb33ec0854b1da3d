package config

import (
	"maps"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/fault"
)

func TestASettingMeansAndIsRefusedAsItsLineInTheFile(t *testing.T) {
	for _, key := range SettingKeys {
		for _, literal := range []string{`"90s"`, `"never"`, `"0"`, `""`, `"512MiB"`, `"512"`, `"1,5GB"`, `0`, `-1`, `0.5`, `100`, `5000`, `4294967296`, `true`} {
			inFile, fileErr := Parse([]byte(minimal + key + " = " + literal))
			var s Settings
			err := s.Set(key, literal)
			if err != nil || fileErr != nil {
				if fault.CodeOf(err) != fault.Invalid || fileErr == nil || fileErr.Error() != "torpor.toml:3: "+err.Error() {
					t.Errorf("%s = %s: the setting gives %v, and the file %v", key, literal, err, fileErr)
				}
				continue
			}
			app, _ := Parse([]byte(minimal))
			got := s.Over(app)
			if got.Idle != inFile.Idle || max(got.Hibernate, 0) != max(inFile.Hibernate, 0) || got.Limits != inFile.Limits {
				t.Errorf("%s = %s: the setting gives %+v, and the file %+v", key, literal, got, inFile)
			}
			if left := s.Change(Settings{}, []string{key}); left != (Settings{}) {
				t.Errorf("unsetting %s leaves %+v", key, left)
			}
		}
	}
	if err := new(Settings).Set("freeze", `"1s"`); err == nil || !strings.Contains(err.Error(), "limits.memory") {
		t.Errorf("a key that is no setting gives %v", err)
	}
}

func TestSettingsAreShownAsTheyCanBeGiven(t *testing.T) {
	for _, given := range []map[string]string{
		{"idle": `"never"`, "hibernate": `"10m"`, "limits.memory": `"1GiB"`, "limits.disk": `"1500MB"`, "limits.cpu": "0.25", "limits.processes": "10", "limits.open_files": "20"},
		{"idle": `"10h"`, "hibernate": `"1h0m30s"`, "limits.memory": `"1048577B"`, "limits.cpu": "2"},
		{"idle": `"1h30m"`, "hibernate": `"50ms"`},
	} {
		var s Settings
		for key, literal := range given {
			if err := s.Set(key, literal); err != nil {
				t.Fatal(err)
			}
		}
		if shown := s.Literals(); !maps.Equal(shown, given) {
			t.Errorf("%v is shown as %v", given, shown)
		}
	}
}

func TestSettingsLeaveTheRestToTheApp(t *testing.T) {
	for _, c := range []struct {
		file            string
		settings        Settings
		idle, hibernate time.Duration
		streams         bool
	}{
		{"", Settings{}, DefaultIdle, 0, false},
		{"", Settings{Idle: DefaultIdle}, DefaultIdle, Never, false},
		{`idle = "never"`, Settings{Idle: time.Hour}, time.Hour, Never, false},
		{`idle = "1h"`, Settings{Hibernate: time.Minute}, time.Hour, time.Minute, false},
		{`streams = "hibernate"`, Settings{Idle: time.Hour}, time.Hour, DefaultIdle, true},
		{`streams = "hibernate"`, Settings{Hibernate: Never}, DefaultIdle, Never, false},
	} {
		app, err := Parse([]byte(minimal + c.file + "\nlimits.cpu = 1\nlimits.processes = 5"))
		if err != nil {
			t.Fatal(err)
		}
		c.settings.Limits.CPU = 500
		got := c.settings.Over(app)
		if got.Idle != c.idle || got.Hibernate != c.hibernate || got.HibernateStreams != c.streams || got.Limits != (Limits{CPU: 500, Processes: 5}) {
			t.Errorf("%+v over %q gives %+v", c.settings, c.file, got)
		}
	}
}
