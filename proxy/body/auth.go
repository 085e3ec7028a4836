package body

// Auth is the body of SystemAuth. A policy sees who logs in where, and no credential.
type Auth struct {
	Username      string `json:"username"`
	ServerAddress string `json:"serveraddress"`
	Password      string `json:"password"      policy:"-"`
	Auth          string `json:"auth"          policy:"-"`
	IdentityToken string `json:"identitytoken" policy:"-"`
	RegistryToken string `json:"registrytoken" policy:"-"`
	Rest
}
