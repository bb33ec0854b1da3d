// Package stored defines the records of hosts' data: in the store, and beside a local copy.
package stored
