// Package wire defines the JSON that the HTTP API and the CLI speak.
package wire

// ErrorBody is the body of every failed call, and of a failed command under --json.
type ErrorBody struct {
	Error Error `json:"error"`
}

// Error is a failure with a stable code.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Node describes the node that answers.
type Node struct {
	Name       string   `json:"name"`
	Region     string   `json:"region"`
	Roles      []string `json:"roles"`
	Enrollment uint64   `json:"enrollment"`
	Version    string   `json:"version"`
	// Listen is the edge's address, as host:port. A node that is no edge gives another edge's address.
	Listen string `json:"listen"`
	// Containment is cgroup or process-group.
	Containment string `json:"containment"`
	// Isolated is true when each host has its own uid.
	Isolated bool `json:"isolated"`
	// Sandbox is namespaces, landlock or none. Only a worker has it.
	Sandbox string `json:"sandbox,omitempty"`
}

// MaxPage is the largest number of hosts, or of audit entries, on one page.
const MaxPage = 1000
