package wire

import "time"

// CertificateFailure is a name whose certificate could not be ordered, or whose order is put off.
type CertificateFailure struct {
	Name     string    `json:"name" doc:"A host's name, an alias, or a wildcard such as *.example.com"`
	Failures int       `json:"failures" doc:"Attempts that have failed since the last certificate or retry"`
	Error    string    `json:"error" doc:"Why the last attempt failed, or why the order is put off"`
	NextTry  time.Time `json:"next_try" doc:"No edge orders for the name before this time"`
}

// CertificateFailures lists the first 1,000 of Total failures, by name.
type CertificateFailures struct {
	Failures []CertificateFailure `json:"failures"`
	Total    int                  `json:"total"`
}

// RetryCertificates asks to end the pause after failed orders.
type RetryCertificates struct {
	Name string `json:"name,omitempty" doc:"The name whose pause ends. Without it, every pause ends"`
}
