package cli

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"torpor/internal/core/config"
	"torpor/internal/serve/wire"
)

// parseTime reads a time, or a duration before now. A time without a zone is in the zone of now.
func parseTime(text string, now time.Time) (time.Time, error) {
	text = trim(text)
	if span, err := config.ParseDuration(strings.TrimSuffix(text, "ago")); err == nil {
		return now.Add(-span), nil
	}
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return at, nil
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return at, nil
		}
	}
	return time.Time{}, errors.New(`write a time such as 2030-01-02T15:04:05Z, a local time such as "2030-01-02 15:04", or a span such as "10m ago"`)
}

type timeFlag struct{ at **time.Time }

func (timeFlag) String() string { return "" }
func (timeFlag) Type() string   { return "time" }

func (m timeFlag) Set(text string) error {
	at, err := parseTime(text, time.Now())
	if err == nil {
		*m.at = &at
	}
	return err
}

// choiceFlags adds --at and --point, which exclude each other.
func choiceFlags(cmd *cobra.Command, choice *wire.PointChoice) {
	cmd.Flags().Var(timeFlag{&choice.At}, "at", "use the newest point at or before `TIME`: RFC 3339, a local \"2030-01-02 15:04\", or \"10m ago\"")
	textVar(cmd, &choice.Point, "point", "use the point `ID`, from \"torpor host points\"")
	checkArgs := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if choice.At != nil && choice.Point != "" {
			return errors.New("give --at or --point, not both")
		}
		return checkArgs(cmd, args)
	}
}
