package rpc

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"

	"torpor/internal/core/fault"
	"torpor/internal/network/codec"
	"torpor/internal/network/mesh"
	pb "torpor/messages"
)

const indexKey = "torpor-index"

// ErrNoAnswer is in the chain of every error that is not the other node's own
// answer. The call may or may not have had its effect.
var ErrNoAnswer = errors.New("no answer")

var service = pb.File_calls_proto.Services().Get(0)

// Nothing is the answer of a call that only succeeds or fails.
type Nothing struct{}

// Callers says who may make a call.
type Callers int

// The kinds of caller.
const (
	Controls Callers = iota
	Members
	// Anyone includes a node that has no certificate of the cluster yet.
	Anyone
)

// Method is one call of messages/calls.proto, with the Go types of its request and its answer.
type Method[Q, A any] struct {
	name    string
	callers Callers
	eager   bool
	request codec.Form[Q]
	answer  codec.Form[A]
}

// Declare pairs a method with its types. It panics unless their fields match.
func Declare[Q, A any](name protoreflect.Name, callers Callers) Method[Q, A] {
	method := service.Methods().ByName(name)
	return Method[Q, A]{
		name: "/" + string(service.FullName()) + "/" + string(name), callers: callers,
		request: codec.FormOf[Q](method.Input()), answer: codec.FormOf[A](method.Output()),
	}
}

// Eager returns the method for calls in which neither side waits to reach the other's log index.
func (m Method[Q, A]) Eager() Method[Q, A] {
	m.eager = true
	return m
}

type handler struct {
	// local is a func(context.Context, mesh.Peer, Q) (A, error) or a streamer, for a node's calls to itself.
	local  any
	remote func(grpc.ServerStream) error
}

// Serve answers the method's calls from now on.
func (m Method[Q, A]) Serve(x *Exchange, serve func(ctx context.Context, from mesh.Peer, request Q) (A, error)) {
	x.handlers.Store(m.name, handler{local: serve, remote: func(stream grpc.ServerStream) error {
		from, request, err := m.receive(x, stream)
		if err != nil {
			return err
		}
		if !m.eager && from.ID != "" {
			defer func() { stream.SetTrailer(metadata.Pairs(indexKey, strconv.FormatUint(x.index(), 10))) }()
		}
		answer, err := serve(stream.Context(), from, request)
		if err != nil {
			return err
		}
		return m.send(stream, answer)
	}})
}

// receive reads a call, and waits to reach its caller's log index.
func (m Method[Q, A]) receive(x *Exchange, stream grpc.ServerStream) (from mesh.Peer, request Q, err error) {
	ctx := stream.Context()
	from, err = m.admit(ctx)
	if err != nil {
		return from, request, err
	}
	message := m.request.Blank()
	if err := stream.RecvMsg(message); err != nil {
		return from, request, fault.New(fault.Invalid, "read the call: %w", err)
	}
	request, err = m.request.Unpack(message)
	if err != nil {
		return from, request, fault.New(fault.Conflict, "the call is %w", err)
	}
	if !m.eager && from.ID != "" {
		x.reach(ctx, indexIn(metadata.ValueFromIncomingContext(ctx, indexKey)))
	}
	return from, request, nil
}

func (m Method[Q, A]) send(stream grpc.ServerStream, answer A) error {
	message, err := m.answer.Pack(answer)
	if err != nil {
		return err
	}
	return stream.SendMsg(message)
}

func (m Method[Q, A]) admit(ctx context.Context) (mesh.Peer, error) {
	caller, _ := peer.FromContext(ctx)
	from, _ := mesh.PeerOf(caller.Addr)
	switch {
	case m.callers != Anyone && from.ID == "":
		return from, fault.New(fault.Unauthorized, "only a member may call %s", m.name)
	case m.callers == Controls && !from.Is("control"):
		return from, fault.New(fault.Forbidden, "only a control node may call %s", m.name)
	}
	return from, nil
}

func indexIn(values []string) (index uint64) {
	if len(values) > 0 {
		index, _ = strconv.ParseUint(values[0], 10, 64) // a bad index counts as zero, which needs no wait
	}
	return index
}

func (x *Exchange) dispatch(_ any, stream grpc.ServerStream) error {
	name, _ := grpc.MethodFromServerStream(stream)
	found, served := x.handlers.Load(name)
	short := name[strings.LastIndexByte(name, '/')+1:]
	switch {
	case served:
	case service.Methods().ByName(protoreflect.Name(short)) == nil:
		return status.Errorf(codes.Aborted, "%s the node does not know the call %.60q; upgrade it", fault.Conflict, short)
	default:
		return status.Error(codes.Unavailable, "the node does not serve this call now")
	}
	if err := found.(handler).remote(stream); err != nil {
		return status.Errorf(codes.Aborted, "%s %s", fault.CodeOf(err), strings.ToValidUTF8(err.Error(), "?"))
	}
	return nil
}

// Call asks the node with the given id, which may be this one.
func (m Method[Q, A]) Call(ctx context.Context, x *Exchange, id string, request Q) (answer A, err error) {
	if id == x.self.ID {
		found, served := x.handlers.Load(m.name)
		if !served {
			return answer, errNotServed
		}
		return found.(handler).local.(func(context.Context, mesh.Peer, Q) (A, error))(ctx, x.self, request)
	}
	conn, err := x.conn(id)
	if err != nil {
		return answer, noAnswer(err.Error())
	}
	if m.eager {
		return m.invoke(ctx, conn, request)
	}
	var trailer metadata.MD
	answer, err = m.invoke(x.withIndex(ctx), conn, request, grpc.Trailer(&trailer))
	x.reach(ctx, indexIn(trailer.Get(indexKey)))
	return answer, err
}

// CallOn asks whoever is at the other end of conn, and closes it.
func (m Method[Q, A]) CallOn(ctx context.Context, conn *mesh.Conn, request Q) (answer A, err error) {
	defer func() { _ = conn.Close() }()
	client, err := connect(func(context.Context) (*mesh.Conn, error) { return conn, nil })
	if err != nil {
		return answer, err
	}
	defer func() { _ = client.Close() }()
	return m.invoke(ctx, client, request)
}

func (m Method[Q, A]) invoke(ctx context.Context, conn *grpc.ClientConn, request Q, opts ...grpc.CallOption) (answer A, err error) {
	message, err := m.request.Pack(request)
	if err != nil {
		return answer, err
	}
	reply := m.answer.Blank()
	if err := conn.Invoke(ctx, m.name, message, reply, opts...); err != nil {
		return answer, failureOf(err)
	}
	return m.answer.Unpack(reply)
}

func (x *Exchange) withIndex(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, indexKey, strconv.FormatUint(x.index(), 10))
}

// failureOf turns gRPC's error into the other node's own, if it sent one.
func failureOf(err error) error {
	result := status.Convert(err)
	if result.Code() != codes.Aborted {
		return noAnswer(result.Message())
	}
	code, text, _ := strings.Cut(result.Message(), " ")
	return fault.New(fault.Code(code), "%s", text)
}

var errNotServed = noAnswer("this node does not serve this call now")

func noAnswer(why string) error { return fault.New(fault.Unavailable, "%w: %s", ErrNoAnswer, why) }
