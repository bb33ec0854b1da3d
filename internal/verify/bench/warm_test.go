//go:build bench

package bench

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

const warmHost = "warm.localhost"

var wrkRate = regexp.MustCompile(`Requests/sec:\s+([0-9.]+)`)

// throughput is a side whose time is that of a thousand requests, over 64 connections for a second.
func throughput(t *testing.T, name, address, host string) *side {
	return &side{name: name, measure: func() time.Duration {
		out := rig.Exec(nil, rig.Tool(t, "proxies/bin/wrk"), "-t1", "-c64", "-d1s", "-H", "Host: "+host, "http://"+address+"/ping").Exits(t, 0).Stdout
		found := wrkRate.FindStringSubmatch(out)
		if found == nil || strings.Contains(out, "Non-2xx") || strings.Contains(out, "Socket errors") {
			t.Fatalf("requests through %s failed:\n%s", name, out)
		}
		rate, err := strconv.ParseFloat(found[1], 64)
		rig.Must(t, err)
		return time.Duration(1000 / rate * float64(time.Second))
	}}
}

// reportRates prints the sides of throughput, each with the ratio of its median to the first one's.
func reportRates(title string, sides ...*side) {
	fmt.Printf("\n%s\n%d rounds, requests a second\n%-32s %8s %17s %7s\n", title, len(sides[0].times), "", "median", "lowest to highest", "ratio")
	for _, s := range sides {
		fmt.Printf("%-32s %8.0f %7.0f to %6.0f %7.2f\n", s.name, 1e6/s.median(), 1e6/s.quantile(1), 1e6/s.quantile(1e-9), sides[0].median()/s.median())
	}
	fmt.Println()
}

// bareApp runs the app with no Torpor, and returns its address.
func bareApp(t *testing.T) string {
	address := "127.0.0.1:" + freePort(t)
	_, port, _ := net.SplitHostPort(address)
	cmd := exec.Command(workApp(t, "").Program)
	cmd.Env = []string{"PORT=" + port, "DATA_DIR=" + rig.Dir(t)}
	rig.AwaitListener(t, rig.Spawn(t, cmd), address)
	return address
}

func nginxBefore(t *testing.T, upstream string) string {
	address := "127.0.0.1:" + freePort(t)
	rig.Nginx(t, address, fmt.Sprintf(`
		upstream app { server %s; keepalive 128; keepalive_requests 1000000; }
		server {
			listen %s reuseport;
			keepalive_requests 1000000;
			location / {
				proxy_pass http://app;
				proxy_http_version 1.1;
				proxy_set_header Connection "";
				proxy_set_header Host $http_host;
				proxy_set_header X-Forwarded-For $remote_addr;
				proxy_set_header X-Forwarded-Host $http_host;
				proxy_set_header X-Forwarded-Proto $scheme;
			}
		}`, upstream, address))
	return address
}

func caddyBefore(t *testing.T, upstream string) string {
	address := "127.0.0.1:" + freePort(t)
	_, port, _ := net.SplitHostPort(address)
	rig.Caddy(t, address, fmt.Sprintf(":%s {\nreverse_proxy %s {\ntransport http {\nkeepalive_idle_conns_per_host 128\n}\n}\n}\n", port, upstream))
	return address
}

func TestWarmRequestsBesideNginxAndCaddy(t *testing.T) {
	const rounds, ofNginx, ofCaddy = 9, 0.5, 1.5
	miss := misses(t)
	c := rig.Found(t, rig.Options{Binary: rig.Production(t)}, "holder", "control,worker,edge")
	holder, edge := c.Node("holder"), c.Join("edge", "edge")
	holder.Deploy(workApp(t, "warm"), warmHost)
	holder.Post(warmHost, "/rows", "").Is(t, http.StatusOK)

	app := bareApp(t)
	oneCaddy := caddyBefore(t, app)
	nginx, caddy := throughput(t, "nginx", nginxBefore(t, app), warmHost), throughput(t, "Caddy", oneCaddy, warmHost)
	torpor, relayed := throughput(t, "Torpor", holder.Edge, warmHost), throughput(t, "Torpor, from another edge", edge.Edge, warmHost)
	chained := throughput(t, "two Caddys", caddyBefore(t, oneCaddy), warmHost)
	interleave(rounds, nginx, caddy, torpor, chained, relayed)

	reportRates("Warm requests, 64 connections", nginx, caddy, torpor, chained, relayed)
	if ratio := nginx.median() / torpor.median(); ratio < ofNginx {
		miss("Torpor has %.2f of nginx's throughput; the target is %.1f", ratio, ofNginx)
	}
	if ratio := caddy.median() / torpor.median(); ratio < ofCaddy {
		miss("Torpor has %.2f times Caddy's throughput; the target is %.1f", ratio, ofCaddy)
	}
}
