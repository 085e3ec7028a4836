package api

// RepoFetch lends a fork's files to the command line, which makes a branch of them.
var RepoFetch = Operation[Named, None]{Info{
	Name: "repo.fetch", Effect: Reads, Summary: "Make a branch of a fork's work, in the git checkout that you are in",
	Details: "The branch has the fork's commits, and one more for what is not committed. Your working tree and your other branches stay as they are. " +
		"No git hook or configuration of the fork is run, and no stand-in replaces a real value.",
	Example: "bulkhead repo fetch --name shop:try\nbulkhead -m prod repo fetch --name shop:try --branch fix-checkout",
}}
