package api

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"torpor/internal/core/fault"
)

// relayGrace lets the peer's own account of a timeout arrive, before the caller gives up.
const relayGrace = 4 * time.Second

var (
	errPeerGone = errors.New("it no longer answers the cluster")
	errPeerLate = errors.New("it did not answer within the call's timeout")
)

// relay passes a call to a peer over conn, and the answer back. It speaks HTTP
// itself, because an http.Transport may drop an answer that comes while it
// writes, and goes on reading the body after the call has returned.
func relay(ctx context.Context, x *exchange, peer *Peer, conn net.Conn, head []byte) error {
	hangUp := func() { _ = conn.Close() } // nothing depends on its result
	defer hangUp()
	call, end := context.WithCancelCause(x.r.Context())
	defer end(nil)
	if deadline, ok := ctx.Deadline(); ok {
		defer time.AfterFunc(time.Until(deadline)+relayGrace, func() { end(errPeerLate) }).Stop()
	}
	defer context.AfterFunc(peer.Gone, func() {
		// Gone also ends with ctx, which says nothing of the peer.
		if ctx.Err() == nil {
			end(errPeerGone)
		}
	})()
	defer whenDone(call, func() { hangUp(); x.stopWriting() })()

	var upload sync.WaitGroup
	sendBody := func() {}
	if x.r.ContentLength != 0 {
		// The deadline that ends a pending read would spoil the connection for the next call.
		x.w.Header().Set("Connection", "close")
		if err := http.NewResponseController(x.w).EnableFullDuplex(); err != nil {
			return err
		}
		sendBody = sync.OnceFunc(func() { upload.Go(func() { passBody(x.r, conn, end) }) })
		defer func() {
			hangUp()
			x.stopReading()
			upload.Wait()
		}()
	}
	resp, err := ask(conn, x.r, head, sendBody) //nolint:bodyclose // closing it would wait for its end; hangUp frees it
	if err == nil {
		err = x.passAnswer(resp)
	}
	if err == nil {
		return nil
	}
	if err = cmp.Or(context.Cause(call), err); fault.CodeOf(err) == fault.Invalid {
		return err
	}
	return fault.New(x.route.lost, "the call was sent to the node %s and then lost, so its outcome is unknown: %w\nlook before you repeat it", peer.Name, err)
}

// head is the request's line and header, as the peer gets them.
func head(ctx context.Context, x *exchange, hops int, caller string) []byte {
	target := url.URL{Path: x.r.URL.Path, RawPath: x.r.URL.RawPath, RawQuery: x.r.URL.RawQuery}
	// The peer gets the time that is left. The other parameters keep their
	// spelling, in which "?purge" and "?purge=" differ.
	if deadline, ok := ctx.Deadline(); ok && x.route.timeout != 0 {
		left := max(time.Until(deadline).Round(time.Millisecond), time.Millisecond)
		others := slices.DeleteFunc(strings.Split(target.RawQuery, "&"), func(pair string) bool {
			query, _ := url.ParseQuery(pair) // the whole has been parsed
			return pair == "" || query.Has("timeout")
		})
		target.RawQuery = strings.Join(append(others, "timeout="+left.String()), "&")
	}
	header := x.r.Header.Clone()
	for _, name := range []string{"Connection", "Keep-Alive", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Upgrade"} {
		header.Del(name)
	}
	header.Set("Host", x.r.Host)
	header.Set(headerHops, strconv.Itoa(hops))
	header.Set(headerCaller, caller)
	if x.r.ContentLength < 0 {
		header.Set("Transfer-Encoding", "chunked")
	}
	text := bytes.NewBufferString(fmt.Sprintf("%s %s HTTP/1.1\r\n", x.r.Method, target.RequestURI()))
	_ = header.Write(text) // a Buffer never fails
	return append(text.Bytes(), "\r\n"...)
}

// ask returns the peer's final answer. A caller that waits to be asked for its
// body is asked only once the peer has.
func ask(conn net.Conn, r *http.Request, head []byte, sendBody func()) (*http.Response, error) {
	if _, err := conn.Write(head); err != nil {
		return nil, err
	}
	if r.Header.Get("Expect") == "" {
		sendBody()
	}
	for answers := bufio.NewReader(conn); ; sendBody() {
		resp, err := http.ReadResponse(answers, r)
		if err != nil || resp.StatusCode != http.StatusContinue {
			return resp, err
		}
	}
}

// passBody ends the call if the body is cut, so that the peer sees it cut too.
// A failed write ends nothing: the peer's refusal may be on its way.
func passBody(r *http.Request, conn net.Conn, end context.CancelCauseFunc) {
	out := bufio.NewWriterSize(conn, 2*maxFrame)
	var body io.Writer = out
	if r.ContentLength < 0 {
		body = httputil.NewChunkedWriter(out)
	}
	for part := make([]byte, maxFrame); ; {
		n, err := r.Body.Read(part)
		if err != nil && !errors.Is(err, io.EOF) {
			end(fault.New(fault.Invalid, "read the request body: %w", err))
			return
		}
		// Flush reports the failure of either write.
		_, _ = body.Write(part[:n])
		if err != nil && r.ContentLength < 0 {
			_, _ = out.WriteString("0\r\n\r\n")
		}
		if out.Flush() != nil || err != nil {
			return
		}
	}
}

func (x *exchange) passAnswer(resp *http.Response) error {
	resp.Header.Del("Connection")
	maps.Copy(x.w.Header(), resp.Header)
	x.started, x.relayed = true, true
	x.w.WriteHeader(resp.StatusCode)
	if err := x.flush(); err != nil {
		return err
	}
	_, err := io.Copy(flushing{x}, resp.Body)
	return err
}

type flushing struct{ x *exchange }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.x.w.Write(p)
	return n, cmp.Or(err, f.x.flush())
}
