// Package messages defines what enters the Raft log and its snapshots. A
// released field keeps its number and its meaning.
package messages
