package config

import (
	"reflect"
	"testing"
	"time"
)

const hourly = minimal + "[[schedule]]\ncron = '@hourly'\n"

func TestAScheduleRunsACommand(t *testing.T) {
	c, err := Parse([]byte(hourly + "run = ['./sweep', '${DATA_DIR}']\ntimeout = '90s'"))
	want := []Schedule{{Cron: "@hourly", Run: []string{"./sweep", "${DATA_DIR}"}, Timeout: 90 * time.Second}}
	if err != nil || !reflect.DeepEqual(c.Schedules, want) {
		t.Errorf("got %+v, %v", c.Schedules, err)
	}
}

func TestAScheduleHasEitherAPathOrACommand(t *testing.T) {
	for rest, want := range map[string]string{
		"":                                 `3: schedule: add either path = .* or run = `,
		"path = '/a'\nrun = ['./a']":       `6: schedule.run: .*either "path" or "run"`,
		"path = '/a'\ntimeout = '1s'":      `6: schedule.timeout: only a schedule with "run"`,
		"run = './a b'":                    `5: schedule.run: expected a list`,
		"run = []":                         `5: schedule.run: .*start with a program`,
		"run = ['a']\ntimeout = '0s'":      `6: schedule.timeout: .*above zero`,
		"runs = ['a']":                     `5: .*did you mean "run"`,
		"path = '/a'\n[data]\ntimeout = 1": `7: .*below \[\[schedule\]\] or \[watchdog\]`,
	} {
		wantError(t, hourly+rest, want)
	}
}

func TestAVariableInAScheduledCommandCountsAsUsed(t *testing.T) {
	c := Config{Schedules: []Schedule{{Run: []string{"sh", "-c", "$SWEEP --all"}}}}
	if !c.CommandsUse("SWEEP") || c.CommandsUse("OTHER") {
		t.Error("only SWEEP is used")
	}
}
