package claim

import (
	"slices"
	"strings"
	"testing"

	"torpor/internal/core/fault"
)

var other = Holder{Node: "n2", Enrollment: 7}

func TestOnlyALossThatNamesTheHoldersNodeEnrollmentAndRegionStandsInForEvidence(t *testing.T) {
	deleting := must(serving.BeginDelete("d1", false, false))
	for _, loss := range []Loss{{}, {Region: "east"}, {earlierHolder, "east"}, {Holder{"n2", holder.Enrollment}, "east"}, {holder, "west"}} {
		refused(t, serving, fault.Stale)(serving.TakeOver(loss, other))
		refused(t, deleting, fault.Stale)(deleting.ParkLost("d1", loss))
	}
	loss := Loss{holder, "east"}
	if must(serving.TakeOver(loss, other)).Holder != other || must(deleting.ParkLost("d1", loss)).Transition.Kind() != "parking" {
		t.Error("the matching loss does not count")
	}
}

func TestAClaimRemembersItsLastFewLostHolders(t *testing.T) {
	c, lost := serving, []Holder{}
	for enrollment := range uint64(2 * rememberedLosses) {
		lost = append(lost, c.Holder)
		c = must(c.TakeOver(Loss{c.Holder, c.Region}, Holder{"n2", 10 + enrollment}))
	}
	if !slices.Equal(c.Lost, lost[rememberedLosses:]) || !slices.Equal(c.Visited, []string{"n1", "n2"}) {
		t.Errorf("got %+v", c)
	}
}

func TestEachBrokenInvariantOfAClaimIsNamed(t *testing.T) {
	slot := Tag{ID: "t", Since: 1}
	for naming, spoil := range map[string]func(*Claim){
		"lacks a name":     func(c *Claim) { c.Incarnation = "" },
		"no region":        func(c *Claim) { c.Region = "" },
		"no enrollment":    func(c *Claim) { c.Holder.Enrollment = 0 },
		"never handed out": func(c *Claim) { c.Attempt = 0 },
		"no fence":         func(c *Claim) { c.Transition = Relocating{} },
		"leaving no node":  func(c *Claim) { c.Holder, c.Transition = Holder{}, Relocating{slot} },
		"no target":        func(c *Claim) { c.Transition = Moving{Tag: slot, To: other} },
		"to its own node":  func(c *Claim) { c.Transition = Moving{Tag: slot, To: earlierHolder, Region: "east"} },
		"would erase":      func(c *Claim) { c.Duties = []Duty{{Kind: Clear, Region: "east", First: 1, Last: 1}} },
	} {
		c := withData()
		sound := c.Malformed()
		spoil(&c)
		if sound != nil || c.Malformed() == nil || !strings.Contains(c.Malformed().Error(), naming) {
			t.Errorf("%s: %v before, and %v after", naming, sound, c.Malformed())
		}
	}
}
