// Package catalog keeps what a recovery needs in the store besides the hosts'
// data: host records, the cluster's description and builds. It treats the first two
// as opaque bytes.
//
// Builds share contents. These rules make a sweep of the contents safe beside uploads and other sweeps:
//
//   - An upload writes its manifest, then lists the finished builds and relies only on their contents, then writes
//     its packs, and then done.
//   - A sweep lists the packs, and then the uploads until two listings agree. It leaves a scope with an unfinished
//     upload alone, and removes such an upload after an hour.
//   - A sweep copies all that is in use from a pack before it deletes that pack, also what another pack has too.
package catalog
