package api

import (
	"slices"

	"torpor/internal/core/access"
)

// endpoint is a route that can be served: it says who may call it, and on which
// node. Only a route outside /v1 may leave both unset, since no grant allows the empty action.
type endpoint struct {
	route
	action access.Action
	where  func(*exchange) Place
}

func (rt route) needs(action access.Action, where func(*exchange) Place) endpoint {
	return endpoint{route: rt, action: action, where: where}
}

func anywhere(*exchange) Place   { return Place{} }
func onControl(*exchange) Place  { return Place{Control: true} }
func onHolder(x *exchange) Place { return Place{Host: x.r.PathValue("name")} }

func onReader(x *exchange) Place {
	return Place{Host: x.r.PathValue("name"), Stored: true, Incarnation: x.query.Get("incarnation")}
}

func onWorker(x *exchange) Place {
	return Place{Worker: true, Region: x.query.Get("region"), Node: x.query.Get("node")}
}

func rolesThatMay(action access.Action) []access.Role {
	return slices.DeleteFunc(access.Roles(),
		func(role access.Role) bool { return access.Grant{Role: role}.May(action) != nil })
}
