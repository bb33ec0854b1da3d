package upstream

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
)

func TestAConnectionThatIsHandedOverServesItsNewPoolThroughItsWrapper(t *testing.T) {
	from, accepted := oneThreadApp(t, func(c net.Conn, _ *http.Request) bool {
		_, err := io.WriteString(c, okResponse)
		return err == nil
	})
	ask := func(p *Pool) {
		t.Helper()
		req, _ := http.NewRequest(http.MethodGet, "http://app.test/", nil)
		res, err := p.RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		if body, err := io.ReadAll(res.Body); errors.Join(err, res.Body.Close()) != nil || string(body) != "ok" {
			t.Fatalf("got %q, %v", body, err)
		}
	}
	to := NewPool(func(context.Context) (net.Conn, error) { return nil, errors.New("this pool cannot dial") })
	defer to.Close()
	ask(from)
	wrapped := 0
	from.HandOver(to, func(c net.Conn) net.Conn { wrapped++; return c })
	from.Close()
	ask(to)
	if wrapped != 1 || accepted.Load() != 1 {
		t.Errorf("%d connections were wrapped, and %d accepted", wrapped, accepted.Load())
	}
}
