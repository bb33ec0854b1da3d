package daemon

import (
	"context"
	"errors"
	"net"
	"slices"
	"syscall"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
)

// openPorts leaves the edge's for later if a token has yet to decide the roles.
func (n *node) openPorts(context.Context) (err error) {
	roles := n.opts.roles
	if n.dir != nil && len(roles) == 0 {
		roles = n.dir.Roles
	}
	if len(roles) == 0 && n.opts.token.Cluster == "" || slices.Contains(roles, state.Edge) {
		if err := n.openEdgePort(); err != nil {
			return err
		}
	}
	if err := n.openAPIPort(); err != nil {
		return err
	}
	n.clusterPort, err = n.listen("cluster", n.opts.cluster)
	if err != nil {
		return err
	}
	n.advertise, err = advertised(n.opts.advertise, n.clusterPort.Addr().(*net.TCPAddr))
	return err
}

func (n *node) openEdgePort() (err error) {
	if n.edgePort != nil {
		return nil
	}
	n.edgePort, err = n.listen("listen", n.opts.listen)
	if err != nil {
		return err
	}
	return n.openTLSPort()
}

func (n *node) listen(flag, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fault.New(fault.Taken, "--%s %s: address already in use; stop what listens there, or choose another port", flag, address)
	}
	if err != nil {
		return nil, fault.New(fault.Invalid, "--%s %s: %w", flag, address, err)
	}
	n.closeLater(listener)
	n.ports = append(n.ports, listener.Addr().(*net.TCPAddr).Port)
	return listener, nil
}

// listeningPorts is for the hosts, which start after the last port has been opened.
func (n *node) listeningPorts() []int { return n.ports }

func (n *node) closeLater(listener net.Listener) {
	n.onClose(func() error {
		_ = listener.Close() // its server has usually closed it
		return nil
	})
}
