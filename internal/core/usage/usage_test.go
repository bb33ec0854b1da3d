package usage

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/claim"
)

var now = At(time.Date(2030, 3, 15, 10, 20, 0, 0, time.UTC))

func TestSpansAreWholeHoursOfWhatIsKept(t *testing.T) {
	for _, c := range []struct{ month, from, to, want string }{
		{"", "", "", "2030-03-01T00 2030-03-15T11"},
		{"2030-02", "", "", "2030-02-01T00 2030-03-01T00"},
		{"", "2030-01-05", "2030-01-06", "2030-01-05T00 2030-01-06T00"},
		{"", "2030-01-05T10:30:00+02:00", "2030-01-05T09:00:01Z", "2030-01-05T08 2030-01-05T10"},
		{"", "", "2030-03-01", "2030-02-01T00 2030-03-01T00"},
		{"2029-02", "", "", "2029-02-01T00 2029-03-01T00"},
		{"2029-01", "", "", "400 days"},
		{"2030-13", "", "", "month must be"},
		{"2030-02", "2030-02-02", "", "not both"},
		{"", "yesterday", "", "from must be a date"},
		{"", "2030-04-01", "", "empty"},
	} {
		span, err := ParseSpan(c.month, c.from, c.to, now)
		got := span.From.Time().Format("2006-01-02T15") + " " + span.To.Time().Format("2006-01-02T15")
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}

func TestRecordsAddUpInAnyOrderAndGrouping(t *testing.T) {
	for seed := range uint64(200) {
		random, start := rand.New(rand.NewPCG(seed, 0)), now.Hour()
		var parts []Record
		for i := range Instant(30) {
			at := start + i*OneHour/3
			parts = append(parts, Record{Hours: []Hour{{Start: at.Hour(), Counts: Counts{Requests: 1}}}, Stored: Read(at, int64(i))})
		}
		groups := make([]Record, 4)
		for _, i := range random.Perm(len(parts)) {
			groups[random.IntN(len(groups))].Add(parts[i])
		}
		var sum Record
		for _, group := range groups {
			sum.Add(group)
		}
		for i, step := range (Span{From: start, To: start + 10*OneHour}).Steps(OneHour, start+OneDay) {
			if got, want := sum.Total(step), (Total{Counts: Counts{Requests: 3}, StoredBytes: int64(3*i + 2)}); got != want {
				t.Fatalf("seed %d, hour %d: got %+v, want %+v", seed, i, got, want)
			}
		}
		sum.Bound(4)
		if got := sum.Total(now.Month()); len(sum.Hours) != 4 || got.Requests != 30 || got.StoredBytes != 29 {
			t.Fatalf("seed %d: the bounded record is %+v", seed, sum)
		}
	}
}

func TestALateReadingIsEndedByALaterOneThatRepeatedTheOldValue(t *testing.T) {
	var r Record
	for hour := range Instant(10) {
		r.Add(Record{Data: Read[int64](now+2*hour*OneHour, 1)})
	}
	r.Add(Record{Data: Read[int64](now+3*OneHour, 2)})
	if len(r.Data) != 3 || r.Data.Before(now+OneDay) != 1 {
		t.Errorf("the level is %v", r.Data)
	}
}

func TestADeletedHostIsReportedUntilTheStoreHasNothingOfIt(t *testing.T) {
	day := func(n Instant) Span { return Span{From: now.Hour() + n*OneDay, To: now.Hour() + (n+1)*OneDay} }
	pro := claim.Labels{{Key: "plan", Value: "pro"}}
	r := Record{Host: Host{Created: now}, Data: Read[int64](now, 5), Stored: Read[int64](now, 7), Labels: Read(now, pro)}
	r.Add(Record{Deleted: Read(now+OneDay, true), Labels: Read[claim.Labels](now+OneDay, nil)})
	r.Add(Record{Deleted: Read(now+3*OneDay, true), Stored: Read[int64](now+3*OneDay, 0)})
	for n, want := range map[Instant]struct {
		lived   bool
		total   Total
		deleted Instant
		labels  int
	}{
		-1: {false, Total{}, 0, 1},
		0:  {true, Total{DataBytes: 5, StoredBytes: 7}, 0, 1},
		2:  {true, Total{StoredBytes: 7}, now + OneDay, 0},
		3:  {true, Total{}, now + OneDay, 0},
		4:  {false, Total{}, now + OneDay, 0},
	} {
		got, span := want, day(n)
		got.lived, got.total, got.deleted, got.labels = r.LivedIn(span), r.Total(span), r.DeletedAt(span.To), len(r.LabelsBefore(span.To))
		if got != want {
			t.Errorf("day %d: got %+v, want %+v", n, got, want)
		}
	}
}

func TestADeletedHostThatIsMeasuredLateHasARowWhileItHasStoredBytes(t *testing.T) {
	r := Record{Deleted: Read(OneHour-1, true), Stored: Level[int64]{{At: OneHour + 1, Value: 7}, {At: 2*OneHour + 1}}}
	for hour, want := range []bool{true, true, true, false} {
		from := Instant(hour) * OneHour
		if got := r.LivedIn(Span{From: from, To: from + OneHour}); got != want {
			t.Errorf("a row in hour %d: got %v, want %v", hour, got, want)
		}
	}
}
