package daemon

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"torpor/internal/core/config"
	"torpor/internal/serve/cli"
)

// readEnvironment gives each flag that was not set its TORPOR_* variable.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "TORPOR_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := strings.TrimSpace(os.Getenv(name))
		if value == "" || flag.Changed || flag.Name == "help" {
			return
		}
		if failure := flag.Value.Set(value); failure != nil {
			err = cli.Usagef("%s=%q: %v", name, value, failure)
		}
	})
	return err
}

// positive is a flag whose value must be above zero.
type positive[T int | int64 | time.Duration] struct {
	value  *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (p positive[T]) Type() string   { return p.kind }
func (p positive[T]) String() string { return p.format(*p.value) }

func (p positive[T]) Set(text string) error {
	value, err := p.parse(text)
	if err == nil && value <= 0 {
		err = errors.New("it must be above zero")
	}
	if err == nil {
		*p.value = value
	}
	return err
}

func count(value *int) pflag.Value { return positive[int]{value, "number", strconv.Atoi, strconv.Itoa} }

func span(value *time.Duration) pflag.Value {
	return positive[time.Duration]{value, "time", config.ParseDuration, time.Duration.String}
}

func size(value *int64) pflag.Value {
	format := func(n int64) string {
		return strings.NewReplacer(".0", "", " ", "").Replace(humanize.IBytes(uint64(n)))
	}
	return positive[int64]{value, "size", config.ParseSize, format}
}

type prefixes struct{ list *[]netip.Prefix }

func (prefixes) Type() string   { return "list" }
func (prefixes) String() string { return "" }

func (p prefixes) Set(text string) error {
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		prefix, err := netip.ParsePrefix(item)
		if address, bad := netip.ParseAddr(item); bad == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return fmt.Errorf("%q is neither an IP address nor a range such as 10.0.0.0/8", item)
		}
		*p.list = append(*p.list, prefix)
	}
	return nil
}
