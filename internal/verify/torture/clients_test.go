package torture

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"torpor/internal/verify/rig"
)

// host is a ledger, and all that its clients were told.
type host struct {
	name string
	app  *app

	mu      sync.Mutex
	history []operation
	// written is when the latest acknowledged write was sent.
	written time.Duration
}

// engine is an app that keeps a ledger, and the statements that the app takes at its path.
// Each statement answers rows as "number|value|process".
type engine struct {
	name, program, path         string
	appendRow, lastRow, allRows string
}

var sqlite = engine{
	name:    "SQLite",
	program: "./internal/verify/ledgerapp",
	path:    "/sql",
	// A temporary table lasts as long as the app's one connection, so it names the process.
	appendRow: `CREATE TEMP TABLE IF NOT EXISTS life AS SELECT hex(randomblob(6)) AS id;
		INSERT INTO rows (value) SELECT '%s|' || id FROM life RETURNING id, value`,
	lastRow: `SELECT id, value FROM rows ORDER BY id DESC LIMIT 1`,
	allRows: `SELECT id, value FROM rows ORDER BY id`,
}

// inImage keeps its ledger in the image's volume.
var inImage = engine{
	name: "image", program: sqlite.program, path: sqlite.path + "?db=/volume/ledger.db",
	appendRow: sqlite.appendRow, lastRow: sqlite.lastRow, allRows: sqlite.allRows,
}

var bbolt = engine{name: "bbolt", program: "./internal/verify/boltapp", path: "/rows", appendRow: "append %s", lastRow: "last", allRows: "all"}

func parseRow(line string) (r row, err error) {
	if line == "" {
		return r, nil
	}
	fields := strings.Split(line, "|")
	if len(fields) != 3 {
		return r, fmt.Errorf("%q is not a row", line)
	}
	r.value, r.life = fields[1], fields[2]
	r.number, err = strconv.Atoi(fields[0])
	return r, err
}

func (c *cluster) query(edge *node, h *host, limit time.Duration, statement string) rig.Reply {
	return c.fetch(limit, http.MethodPost, "http://"+edge.edge+h.app.engine.path, statement, func(req *http.Request) { req.Host = h.name })
}

// visit is one client. It keeps to its edge, as one behind the same partition would.
func (c *cluster) visit(ctx context.Context, h *host, edge *node, rng *rand.Rand) {
	const napEvery, napFor = 4 * time.Second, 2 * time.Second
	// The pace leaves the processors to the nodes.
	for count := 0; rest(ctx, time.Duration(rng.Int64N(int64(300*time.Millisecond)))); count++ {
		if h.app.naps && c.now()%napEvery < napFor {
			continue
		}
		op, statement := operation{}, h.app.engine.lastRow
		if rng.IntN(3) > 0 {
			op.write = fmt.Sprintf("%s-%d", edge.Name, count)
			statement = fmt.Sprintf(h.app.engine.appendRow, op.write)
		}
		op.sent = c.now()
		reply := c.query(edge, h, pick(rng, []time.Duration{time.Second, 15 * time.Second}), statement)
		op.answered, op.known = c.now(), reply.Err == nil && reply.Status == http.StatusOK
		if op.known {
			var err error
			op.row, err = parseRow(strings.TrimSpace(reply.Body))
			if err != nil {
				c.t.Errorf("%s: %v", h.name, err)
			}
		}
		c.record(h, op)
	}
}

func (c *cluster) record(h *host, op operation) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.history = append(h.history, op)
	switch {
	case op.write != "" && op.known:
		h.written = max(h.written, op.sent)
		c.tally.add(acknowledgedWrites, 1)
		c.tally.add(acknowledgedWrites+": "+h.app.engine.name, 1)
	case op.write != "":
		c.tally.add("writes of unknown outcome", 1)
	case op.known:
		c.tally.add("reads", 1)
	}
}

func (h *host) wroteSince(at time.Duration) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.written > at
}

func (c *cluster) finalRows(h *host) (rows []row) {
	var reply rig.Reply
	c.require(func() string {
		reply = c.query(c.edges[len(c.edges)-1], h, rig.Timeout, h.app.engine.allRows)
		if reply.Err != nil || reply.Status != http.StatusOK {
			return fmt.Sprintf("%s cannot be read: %v", h.name, reply)
		}
		return ""
	})
	for _, line := range strings.Fields(reply.Body) {
		r, err := parseRow(line)
		rig.Must(c.t, err)
		rows = append(rows, r)
	}
	return rows
}
