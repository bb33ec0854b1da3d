package api

import (
	"context"
	"net"

	"torpor/internal/core/access"
	"torpor/internal/serve/wire"
)

// Backend is what the API asks of a node. Names arrive as the user spelled
// them, and errors carry a fault code. Each call returns when its result is
// known or ctx ends; a change that was committed goes on without its caller.
type Backend interface {
	Apps
	Hosts
	Data
	Cluster
	Access
	Rollouts
	Maintainer
	Certificates
	Overview
	Meter
	// Ready returns nil while the node takes calls, and CanWork while it can also do
	// its roles' work. Otherwise each returns the reason.
	Ready() error
	CanWork() error
	// Authenticate returns what a token may do, and the context for calls made
	// with it. The Backend keeps those calls within the token's account.
	Authenticate(ctx context.Context, token string) (context.Context, access.Grant, error)
	// WhileValid returns a context that also ends when the call's token is revoked or
	// expires. Its cause is then an error with the code fault.Unauthorized.
	WhileValid(ctx context.Context) (context.Context, context.CancelFunc)
	// Locate returns the node that should serve a call, or nil if this one should.
	Locate(ctx context.Context, place Place) (*Peer, error)
	Node(ctx context.Context) (wire.Node, error)
}

// Place says which node must serve a call. The zero value means any node.
type Place struct {
	// Control asks for a control node.
	Control bool
	// Host asks for the holder of a host.
	Host string
	// Stored asks for the node that reads the stored data of an Incarnation of Host, which may be deleted.
	Stored      bool
	Incarnation string
	// Worker asks for a worker that could take a new host in Region, or for Node.
	Worker       bool
	Region, Node string
}

// Peer is another node's API, on the cluster port.
type Peer struct {
	Name string
	// Dial connects to the peer. After an error nothing was sent, and Locate may be asked again.
	Dial func(context.Context) (net.Conn, error)
	// Gone ends when the node is no longer worth waiting for, or with the context of Locate.
	Gone context.Context
}
