package rpc

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Stream is a call that has any number of answers. A caller that is slow to take them makes only its own call wait.
type Stream[Q, A any] struct{ method Method[Q, A] }

type streamer[Q, A any] = func(ctx context.Context, request Q, send func(A) error) error

// DeclareStream is Declare for a method whose answer is a stream.
func DeclareStream[Q, A any](name protoreflect.Name, callers Callers) Stream[Q, A] {
	return Stream[Q, A]{Declare[Q, A](name, callers)}
}

// Serve answers the stream's calls from now on.
func (s Stream[Q, A]) Serve(x *Exchange, serve streamer[Q, A]) {
	m := s.method
	x.handlers.Store(m.name, handler{local: serve, remote: func(stream grpc.ServerStream) error {
		_, request, err := m.receive(x, stream)
		if err != nil {
			return err
		}
		return serve(stream.Context(), request, func(answer A) error { return m.send(stream, answer) })
	}})
}

// Call asks the node with the given id, which may be this one, and hands each answer to take.
func (s Stream[Q, A]) Call(ctx context.Context, x *Exchange, id string, request Q, take func(A) error) error {
	m := s.method
	if id == x.self.ID {
		found, served := x.handlers.Load(m.name)
		if !served {
			return errNotServed
		}
		return found.(handler).local.(streamer[Q, A])(ctx, request, take)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.open(ctx, x, id, request)
	if err != nil {
		return err
	}
	for {
		reply := m.answer.Blank()
		if err := stream.RecvMsg(reply); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return failureOf(err)
		}
		answer, err := m.answer.Unpack(reply)
		if err != nil {
			return err
		}
		if err := take(answer); err != nil {
			return err
		}
	}
}

func (s Stream[Q, A]) open(ctx context.Context, x *Exchange, id string, request Q) (grpc.ClientStream, error) {
	message, err := s.method.request.Pack(request)
	if err != nil {
		return nil, err
	}
	conn, err := x.conn(id)
	if err != nil {
		return nil, noAnswer(err.Error())
	}
	stream, err := conn.NewStream(x.withIndex(ctx), &grpc.StreamDesc{ServerStreams: true}, s.method.name)
	if err == nil {
		err = stream.SendMsg(message)
	}
	if err != nil {
		return nil, failureOf(err)
	}
	return stream, nil
}
