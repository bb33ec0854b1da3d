package certs

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mholt/acmez/v3/acme"

	"torpor/internal/verify/rig"
)

const (
	mockURL       = "https://authority.test"
	mockDirectory = mockURL + "/directory"

	day      = 24 * time.Hour
	lifetime = 90 * day
)

// limit is a token bucket, as on Let's Encrypt's page "Rate Limits". The numbers are written out here, apart from the product's.
type limit struct {
	words  string
	size   float64
	refill time.Duration
}

var (
	ordersLimit      = limit{"too many new orders (300) from this account", 300, 36 * time.Second}
	domainLimit      = limit{"too many certificates (50) already issued for the domain", 50, 202 * time.Minute}
	exactSetLimit    = limit{"too many certificates (5) already issued for this exact set of identifiers", 5, 34 * time.Hour}
	hourlyLimit      = limit{"too many failed authorizations (5)", 5, 12 * time.Minute}
	consecutiveLimit = limit{"too many consecutive failed authorizations (1152)", 1152, day}
)

type bucketKey struct {
	limit
	of string
}

type bucket struct {
	used float64
	at   time.Time
}

type mockOrder struct {
	name, status string
	at           time.Time
	// replaces is the certificate that it names, and exempt is set if that one's window has begun.
	replaces *mockCert
	exempt   bool
	chain    []byte
}

type mockCert struct {
	name, account string
	// from and until are its renewal window.
	from, until time.Time
	replaced    bool
}

// mock is an ACME authority in memory. It checks no signature, and enforces Let's Encrypt's limits.
type mock struct {
	t   *testing.T
	key ed25519.PrivateKey
	// validates stands for the authority's visit to a name.
	validates func(name, challenge, token string) bool

	mu       sync.Mutex
	buckets  map[bucketKey]bucket
	orders   []*mockOrder
	certs    map[string]*mockCert
	issued   map[string]int
	accounts int
	// Accounts up to forgotten no longer exist.
	forgotten int
	// breaches counts the orders that each limit refused.
	breaches map[limit]int
	// refuse may answer a new order in the mock's place.
	refuse func(w http.ResponseWriter) bool
	noARI  bool
	// page is what a name's own server answers, which a failed validation quotes.
	page string
	// skew is how far the certificates' times are from the edges' clock.
	skew time.Duration
}

func newMock(t *testing.T) *mock {
	_, key, err := ed25519.GenerateKey(nil)
	rig.Must(t, err)
	return &mock{t: t, key: key, buckets: map[bucketKey]bucket{}, certs: map[string]*mockCert{}, issued: map[string]int{}, breaches: map[limit]int{}}
}

// with runs f while no request is being answered.
func (m *mock) with(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *mock) ordersOf(name string) (orders []mockOrder) {
	m.with(func() {
		for _, order := range m.orders {
			if order.name == name {
				orders = append(orders, *order)
			}
		}
	})
	return orders
}

func (m *mock) used(l limit, of string) float64 {
	b := m.buckets[bucketKey{l, of}]
	return max(0, b.used-float64(time.Since(b.at))/float64(l.refill))
}

func (m *mock) spend(l limit, of string) {
	m.buckets[bucketKey{l, of}] = bucket{m.used(l, of) + 1, time.Now()}
}

func domainOf(name string) string {
	labels := strings.Split(name, ".")
	return strings.Join(labels[len(labels)-2:], ".")
}

// RoundTrip takes a moment, so that the orders of several edges overlap.
func (m *mock) RoundTrip(r *http.Request) (*http.Response, error) {
	// acmez reads the directory under a mutex, and the simulated clock stands still while anything waits for one.
	if r.URL.String() != mockDirectory {
		time.Sleep(20 * time.Millisecond)
	}
	var signed struct{ Protected, Payload string }
	var header struct{ Kid string }
	var payload mockPayload
	if r.Method == http.MethodPost {
		_ = json.NewDecoder(r.Body).Decode(&signed) // a garbled request fails as one for nothing
		decodePart(signed.Protected, &header)
		decodePart(signed.Payload, &payload)
	}
	w := httptest.NewRecorder()
	w.Header().Set("Replay-Nonce", "nonce")
	w.Header().Set("Content-Type", "application/json")
	m.with(func() { m.answer(w, strings.Split(r.URL.Path+"//", "/")[1:], header.Kid, payload) })
	return w.Result(), nil
}

type mockPayload struct {
	Identifiers   []acme.Identifier
	Replaces, CSR string
}

func decodePart(part string, into any) {
	data, _ := base64.RawURLEncoding.DecodeString(part)
	_ = json.Unmarshal(data, into) // a read has no payload
}

func reply(w http.ResponseWriter, value any) { _ = json.NewEncoder(w).Encode(value) }

func refuse(w http.ResponseWriter, status int, problem, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	reply(w, acme.Problem{Type: problem, Detail: detail})
}

func (m *mock) answer(w http.ResponseWriter, path []string, account string, payload mockPayload) {
	id, _ := strconv.Atoi(path[1])
	switch path[0] {
	case "directory":
		reply(w, acme.Directory{NewNonce: mockURL + "/nonce", NewAccount: mockURL + "/account", NewOrder: mockURL + "/order", RenewalInfo: mockURL + "/window"})
	case "account":
		m.accounts++
		w.Header().Set("Location", strconv.Itoa(m.accounts))
		reply(w, acme.Account{Status: acme.StatusValid})
	case "order":
		m.newOrder(w, account, payload)
	case "authorization":
		reply(w, m.authorization(id))
	case "challenge":
		m.validate(m.orders[id], path[2], tokenOf(id))
		reply(w, acme.Challenge{})
	case "finalize":
		m.issue(m.orders[id], account, payload.CSR)
		reply(w, acme.Order{Status: acme.StatusValid, Certificate: fmt.Sprint(mockURL, "/chain/", id)})
	case "chain":
		w.Header().Set("Content-Type", "application/pem-certificate-chain")
		_, _ = w.Write(m.orders[id].chain)
	case "window":
		m.window(w, m.certs[path[1]])
	}
}

func (m *mock) window(w http.ResponseWriter, cert *mockCert) {
	if cert == nil || m.noARI {
		refuse(w, http.StatusNotFound, acme.ProblemTypeMalformed, "no window")
		return
	}
	var info acme.RenewalInfo
	info.SuggestedWindow.Start = cert.from
	info.SuggestedWindow.End = cert.until
	w.Header().Set("Retry-After", "21600")
	reply(w, info)
}

func (m *mock) newOrder(w http.ResponseWriter, account string, payload mockPayload) {
	order := &mockOrder{name: payload.Identifiers[0].Value, status: acme.StatusPending, at: time.Now(), replaces: m.certs[payload.Replaces]}
	number, _ := strconv.Atoi(account)
	switch old := order.replaces; {
	case m.refuse != nil && m.refuse(w):
		return
	case number <= m.forgotten:
		refuse(w, http.StatusBadRequest, acme.ProblemTypeAccountDoesNotExist, "no such account")
		return
	case payload.Replaces == "":
	case old == nil || old.name != order.name || old.account != account:
		refuse(w, http.StatusForbidden, acme.ProblemTypeUnauthorized, "the account did not order that certificate")
		return
	case old.replaced:
		refuse(w, http.StatusConflict, acme.ProblemTypeAlreadyReplaced, "it has been replaced")
		return
	default:
		order.exempt = !time.Now().Before(old.from)
	}
	if !order.exempt && !m.withinLimits(w, order.name) {
		return
	}
	id := len(m.orders)
	m.orders = append(m.orders, order)
	reply(w, acme.Order{
		Status: acme.StatusPending, Identifiers: payload.Identifiers,
		Authorizations: []string{fmt.Sprint(mockURL, "/authorization/", id)}, Finalize: fmt.Sprint(mockURL, "/finalize/", id),
	})
}

func (m *mock) withinLimits(w http.ResponseWriter, name string) bool {
	keys := []bucketKey{{exactSetLimit, name}, {hourlyLimit, name}, {consecutiveLimit, name}, {ordersLimit, ""}}
	if m.issued[name] == 0 {
		keys = append(keys, bucketKey{domainLimit, domainOf(name)})
	}
	for _, key := range keys {
		if over := m.used(key.limit, key.of) + 1 - key.size; over > 0 {
			m.breaches[key.limit]++
			w.Header().Set("Retry-After", fmt.Sprint(int(math.Ceil(over*key.refill.Seconds()))))
			refuse(w, http.StatusTooManyRequests, acme.ProblemTypeRateLimited, key.words)
			return false
		}
	}
	m.spend(ordersLimit, "")
	return true
}

func tokenOf(id int) string { return fmt.Sprint("token", id) }

func (m *mock) authorization(id int) acme.Authorization {
	order := m.orders[id]
	authorization := acme.Authorization{Identifier: acme.Identifier{Type: "dns", Value: order.name}, Status: order.status}
	for _, kind := range []string{acme.ChallengeTypeHTTP01, acme.ChallengeTypeTLSALPN01} {
		challenge := acme.Challenge{Type: kind, Token: tokenOf(id), URL: fmt.Sprint(mockURL, "/challenge/", id, "/", kind)}
		if order.status == acme.StatusInvalid {
			challenge.Error = &acme.Problem{Type: acme.ProblemTypeConnection, Detail: "the name leads elsewhere: " + m.page}
		}
		authorization.Challenges = append(authorization.Challenges, challenge)
	}
	return authorization
}

func (m *mock) validate(order *mockOrder, challenge, token string) {
	if m.validates(order.name, challenge, token) {
		order.status = acme.StatusValid
		delete(m.buckets, bucketKey{consecutiveLimit, order.name})
		return
	}
	order.status = acme.StatusInvalid
	m.spend(hourlyLimit, order.name)
	m.spend(consecutiveLimit, order.name)
}

func (m *mock) issue(order *mockOrder, account, encoded string) {
	der, _ := base64.RawURLEncoding.DecodeString(encoded)
	request, err := x509.ParseCertificateRequest(der)
	if err != nil || order.status != acme.StatusValid {
		m.t.Errorf("the order for %s is finalized while it is %s: %v", order.name, order.status, err)
		return
	}
	from := time.Now().Add(m.skew)
	// Half of the serial numbers need a leading zero in DER, which is part of their id.
	serial := big.NewInt(int64(len(m.certs)+1) + int64(len(m.certs)%2)<<31)
	leaf := &x509.Certificate{SerialNumber: serial, DNSNames: request.DNSNames, NotBefore: from, NotAfter: from.Add(lifetime), AuthorityKeyId: []byte("mock")}
	der, err = x509.CreateCertificate(rand.Reader, leaf, &x509.Certificate{}, request.PublicKey, m.key)
	if err != nil {
		m.t.Error(err)
	}
	order.chain = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	id, _ := acme.ARIUniqueIdentifier(leaf)
	// The window is later than an edge's own choice, which tells the two apart.
	m.certs[id] = &mockCert{name: order.name, account: account, from: from.Add(63 * day), until: from.Add(65 * day)}
	if order.replaces != nil {
		order.replaces.replaced = true
	}
	if m.issued[order.name] == 0 {
		m.spend(domainLimit, domainOf(order.name))
	}
	if !order.exempt {
		m.spend(exactSetLimit, order.name)
	}
	m.issued[order.name]++
}
