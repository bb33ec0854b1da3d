package config

import (
	"testing"
	"time"
)

func TestHibernationLengthensOnlyAnIdleThatIsNotSet(t *testing.T) {
	for lines, want := range map[string][2]time.Duration{
		"":                              {0, DefaultIdle},
		"hibernate = '1m'":              {time.Minute, HibernatedIdle},
		"hibernate = '1m'\nidle = '5m'": {time.Minute, DefaultIdle},
		"hibernate = 'never'":           {Never, DefaultIdle},
		"streams = 'hibernate'":         {DefaultIdle, HibernatedIdle},
	} {
		if c, err := Parse([]byte(minimal + lines)); err != nil || [2]time.Duration{c.Hibernate, c.Idle} != want {
			t.Errorf("%q: hibernate %s, idle %s, %v; want %s", lines, c.Hibernate, c.Idle, err, want)
		}
	}
	if _, err := Parse([]byte(minimal + "streams = 'hibernate'\nhibernate = 'never'")); err == nil {
		t.Error("streams may hibernate on a host that never does")
	}
	if SetsIdle([]byte(minimal+"[env]\nidle_time = 1")) || !SetsIdle([]byte(minimal+"idle = '5m'")) {
		t.Error("SetsIdle does not follow the top-level key")
	}
}
