package plan

// ProgramDir is first on a cell's PATH. It has Docker's programs as they were when the cell started.
const ProgramDir = "/.bulkhead/programs"
