package scan

import "slices"

// UnchangedFolders returns the inodes of the folders beneath which the index knows every entry, and none has changed or is notable.
func (x *Index) UnchangedFolders(changed func(inode uint32) bool) map[uint32]bool {
	unchanged := map[uint32]bool{}
	var visit func(*folder) bool
	visit = func(f *folder) bool {
		same := !f.tooLarge && !f.notable && f.area.Mode != Skip && f.area.Mode != database &&
			!changed(f.inode) && !slices.ContainsFunc(f.files, func(e file) bool { return changed(e.inode) })
		for _, below := range f.folders {
			same = visit(below) && same
		}
		unchanged[f.inode] = same
		return same
	}
	visit(x.top)
	return unchanged
}
