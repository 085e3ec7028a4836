package detect

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Made-up values. Tokens are put together here, so that no scanner takes this file for a leak.
const (
	hex32  = "9f3ac07be1d24865" + "b0c7e19a4d5f3c28"
	base62 = "Zq8XvT2mKc7RbW4n" + "Lp9HdY3sFg6JtA1e"
	uuid   = "0b1c2d3e-ca4a-4a7e-" + "9c1d-5e6f7a8b9c0d"
	salad  = `r7)x ${e:|9Lq@Z%#v{K!m2-~w]<8dT^&u.B;0(Hn+=Yf?s,4*Gj>/Pc_1[Vo}3a`
	github = "ghp_" + base62 + "0000"
	jwt    = "eyJhbGciOiJIUzI1NiJ9." + "eyJyb2xlIjoiYW5vbiJ9." + base62
)

// check compares the hits in a text with the parts of it that stand «like this».
func check(t *testing.T, file, marked string) {
	t.Helper()
	content := strings.NewReplacer("«", "", "»", "").Replace(marked)
	got, end := "", 0
	for _, hit := range InFile(file, []byte(content)) {
		require.Equal(t, content[hit.Offset:hit.end()], hit.Value)
		require.Equal(t, LineAt([]byte(content), hit.Offset), hit.Line)
		got, end = got+content[end:hit.Offset]+"«"+hit.Value+"»", hit.end()
	}
	assert.Equal(t, marked, got+content[end:], file)
}

func checkAll(t *testing.T, cases map[string][]string) {
	t.Helper()
	for file, texts := range cases {
		for _, marked := range texts {
			check(t, file, marked)
			if !strings.Contains(marked, "\n") {
				check(t, file, "\uFEFF"+marked+"\r\n")
			}
		}
	}
}

func TestSettings(t *testing.T) {
	checkAll(t, map[string][]string{
		".env": {
			"DB_PASSWORD=«wordpress»", "# OLD_PASSWORD='«hunter 22»'", "export PGPASSWORD=«a&b;c'd9x» # why", "REDIS_AUTH=«" + hex32 + "»", "SECRET_KEY_BASE=«" + hex32 + "»",
			"ACTIVE_RECORD_ENCRYPTION_PRIMARY_KEY=«" + base62 + "»", "SECRET_KEY='«k(z)4$(_" + hex32 + "%#!»'", "APP_KEY=«base64:" + base62 + "=»", "ANON_KEY=«" + jwt + "»",
			"URL=pg://u:«hunter22»@db", "SECRET_URL=pg://u:«p@ss-w0rd»@db", "DSN=shop:«hunter22»@tcp(db:3306)/shop", "SENTRY_DSN=https://«" + hex32 + "»@sentry.io/1",
			"CONNECTION=Server=db;Password=«hunter22»;Encrypt=true", "JAVA_OPTS=-Xmx1g -Ddb.password=«hunter22» -server", "J=jdbc:mysql://db/a?password=«hunter22»&ssl=1",
			"PASSWORD_HASHER=argon2id", "JWT_SECRET_ALGORITHM=HS256", "DB_PASSWORD=${OTHER}", "DB_PASSWORD=", "DB_PASSWORD=changeme", "API_KEY=<your key>", "TLS_KEY=/certs/Tls.key",
			"CACHE_KEY=" + hex32, "STRIPE_PUBLIC_KEY=" + base62, "ADMIN_PASSWORD=$2y$10$" + base62, "PASSWORD_USER=operator", "DB_PASSWORD=BULKHEAD_SECRET_DB_PASSWORD.ref",
		},
		"compose.yaml": {
			"  - API_TOKEN=«hunter22»", `  - "DB_PASSWORD=«hunter 22»"`, "  DB_PASSWORD: ${X:-«hunter22»}", `  A: "${DB_PASSWORD:-«hunter22»}"`, "  DB_PASSWORD: ${DB_PASSWORD:?required}",
			"  environment: {DB_PASSWORD: «hunter22», A: b}", "  environment: [DB_PASSWORD=«hunter22», A=b]", "secrets: [db_password]", "  - db-secret:/run/secrets", "  password: *shared",
			"- name: DB_PASSWORD\n  value: «hunter22»\n", "secret: database", "existingSecret: n8n-core", "password: db-password", "password: «MyPassword123»", "password: «my-own-password»",
			"password: Enter a password", "password: !secret database", "password: '{{ vault_password }}'", "key: " + uuid,
		},
		"app.json":       {`{"user":"a","password":"«hunter\"22»"}`, `{"a": "{\"apiKey\":\"«` + hex32 + `»\"}"}`, `{"pass": "routes/main"}`, `{"nextPageToken": "` + base62 + `"}`, `{"auth": "«dXNlcjpodW50ZXIyMg==»"}`},
		"app.properties": {"spring.datasource.password=${DB_PASS:«hunter22»}", "mail.password = «hunter22»"},
		"web.xml": {
			"<password>«hunter22»</password>", `<add key="ApiKey" value="«` + hex32 + `»"/>`, `<property name="db.password">«hunter22»</property>`,
			`<Resource password="«hunter22»"/>`, "<password><![CDATA[«a<b&c9x»]]></password>", "<name>db.password</name>\n<value>«hunter22»</value>",
		},
		"redis.conf":  {"requirepass «hunter22»", `masterauth "«hunter22»"`, "# requirepass foobared", "user app on ~* >«hunter22» +@all", "# the password is required"},
		"nginx.conf":  {"fastcgi_pass backend1;", "proxy_pass http://app;", "fastcgi_param DB_PASSWORD «hunter22»;", `proxy_set_header Authorization "Basic «dXNlcjpodW50ZXIyMg==»";`},
		".git/config": {"\turl = https://me:«" + base62 + "»@example.com/a.git", "\turl = https://«" + github + "»:x-oauth-basic@example.com/a.git", "\turl = ssh://git@example.com/a"},
		"":            {"# Production\nA=1\n\nQUEUE_PASSWORD=«in-the-command»\n", "import os\nPASSWORD=read_password\n"},
		".npmrc":      {"//example.com/:_authToken=«" + uuid + "»"},
	})
}

func TestScripts(t *testing.T) {
	checkAll(t, map[string][]string{
		"domains.sh": {
			"export RAILWAY_TOKEN=«" + uuid + "»", "PGPASSWORD=«hunter22» psql; ls", "PASSWORD='«a$b c9»'", `PASSWORD="$1"`, `PASSWORD="a${B}c9x1"`, "PASSWORD=`cat file1`", "PASSWORD=$(cat file1)", "PASSWORD= command1",
			"curl -H 'Authorization: Bearer «" + hex32 + "»' example.com", `curl -H "X-Api-Key: «` + hex32 + `»"`, `curl -H "Authorization: Bearer $TOKEN_NUMBER_1"`, "curl -s \\\n  -u admin:«hunter22» example.com",
			"mysql -uroot -p«hunter22» shop", "mysqldump -p'«hunter;22»' shop", "mysql -p shop_db1", `docker exec db sh -c "redis-cli -a «hunter22» ping"`, "docker run -p 8080:80 mysql", "docker login -u me -p «hunter22»",
			"sshpass -p «hunter22» ssh -p 222222 host", "rabbitmqctl add_user shop «hunter22»", "psql --password shopdata", "docker login --password-stdin registry1", "pg_dump --no-password shop_db1",
			"docker build --secret id=npm1,src=a .", "gpg --recv-key 7D851EB72D73BDA0", `sed "s|JWT_SECRET=.*|JWT_SECRET=$NEW|"`,
			`psql -c "ALTER USER shop WITH PASSWORD '«hunter22»'"`,
		},
		"compose.yaml": {
			"services: {a: {command: redis-server --requirepass «" + hex32 + "»}}", `command: ["redis-server", "--requirepass", "«hunter22»"]`, "command:\n  - --requirepass\n  - «hunter22»\n",
			`test: ["CMD", "redis-cli", "-a", "«hunter22»", "ping"]`, `test: ["CMD-SHELL", "mysqladmin ping -p«hunter22» || exit 1"]`, "command: --default-authentication-plugin=mysql_native_password",
			"command: redis-server --requirepass $$REDIS_PASSWORD", "image: mysql\nports:\n  - -p123456\n",
		},
		"Dockerfile":         {"ENV API_TOKEN «hunter22»", "ENV A=1 DB_PASSWORD=«hunter22» B=2", "ARG GITHUB_TOKEN", "ENV GPG_KEY=" + strings.ToUpper(hex32)},
		"root/.bash_history": {"mysql --password=«hunter22»"},
		"init.sql": {
			"CREATE ROLE shop LOGIN PASSWORD '«wordpress»';", "CREATE USER 'a'@'%' IDENTIFIED WITH mysql_native_password BY '«hunter22»';", "ALTER USER a PASSWORD :'secret_value';",
			"password varchar(255) DEFAULT 'nothing'",
		},
	})
}

func TestSourceCode(t *testing.T) {
	checkAll(t, map[string][]string{
		"wp-config.php": {"<?php define( 'DB_PASSWORD', '«wordpress»' );", "define('NONCE_KEY', '«" + salad + "»');", "define('AUTH_KEY', 'put your unique phrase here');"},
		"config/config.php": {
			"'dbpassword' => '«hunter22»',", "'password' => env('DB_PASSWORD', '«hunter22»'),", "$config['api_key'] = '«" + hex32 + "»';", "'passwords' => 'accounts',", "'password' => 'user_password',",
		},
		"settings.py": {"SECRET_KEY = '«CANARYpy83jd72k»'", "'PASSWORD': '«shopping»',", `SECRET_KEY = os.environ.get("SECRET_KEY", "«hunter22»")`, "SECRET_KEY = os.environ['KEY1']"},
		"main.py": {
			`password: str = "«hunter22»"`, `connect(password=b"«hunter22»")`, "password = read_password2", "password = 'new_password1'", `if password == "x1y2z3":`, `PASSWORD = "PasswordField"`,
			`token = "STRING_LITERAL2"`, `secret = "aes-256-cbc"`, `password = f"{prefix}12345"`, `fields = ["password", "address2"]`, `get("password", "unknown")`, `password = "^[a-z0-9]+$"`,
		},
		"app.js": {
			"const apiKey = `«" + hex32 + "»`", `const s = process.env.JWT_SECRET || "«hunter22»"`, `url = "?token=" + token2 + "&a"`, `x = "a?password=«hunter22»&b"`, `type = shown ? "password" : "text123"`,
			`{password: "input[type=password]"}`, `{password: "Passwort 123 eingeben"}`, `a("postgres://shop:«shopping»@db")`, "a(`pg://shop:${pw}@db`)", `{key: "` + uuid + `"}`,
		},
		"main.go":   {`token := "«` + base62 + `»"`, `const header = "-----BEGIN RSA PRIVATE KEY-----"; func ` + strings.Repeat("a", 70), `var password string = "«hunter22»"`, "Password string `json:\"password1\"`"},
		"Main.java": {`source.setPassword("«hunter22»");`, `String API_KEY = "X-Api-Key";`},
		"notes.md":  {"The password: «hunter22».", "The password: whatever", "secretKey: process.env.SECRET_KEY,"},
		"app.log":   {`GET /a?access_token=«` + hex32 + `» HTTP/1.1`, "Failed password for user12345"},
	})
}

func TestPasswordFiles(t *testing.T) {
	checkAll(t, map[string][]string{
		"db/password.txt":      {"«db-q5n2g»", "Choose a good one"},
		"secrets/stripe":       {"«" + base62 + "»"},
		"secrets/db_user":      {"shopping"},
		"config/master.key":    {"«" + hex32 + "»"},
		".erlang.cookie":       {"«QZXKVJWBTRMPLNHGDFSC»"},
		"VERSION":              {hex32},
		"etc/passwd":           {"root:x:0:0:root:/root:/bin/sh"},
		"root/.pgpass":         {`db:5432:*:shop:«hunter\:22»`},
		"root/.netrc":          {"machine example.com login me password «hunter22»"},
		".git-credentials":     {"https://me:«hunter22»@example.com"},
		"bouncer/userlist.txt": {`"shop" "«hunter22»"`},
	})
}

func TestPlaces(t *testing.T) {
	key := "-----BEGIN EC PRIVATE KEY-----\n" + base62 + base62
	weak, strong := `password = "hunter22"`, `password = "`+base62+`"`
	for file, want := range map[string][4]bool{ // A weak password, a strong one, a private key and a token.
		"app/db.py":                     {true, true, true, true},
		"usr/src/app/db.py":             {true, true, true, true},
		"usr/share/nginx/html/db.php":   {true, true, true, true},
		"vendor/auth.txt":               {true, true, true, true},
		"tests/db.py":                   {false, true, true, true},
		".env.example":                  {false, true, true, true},
		"locales/de.json":               {false, true, true, true},
		"":                              {false, true, true, true},
		"node_modules/a/.npmrc":         {false, true, false, true},
		"node_modules/a/index.js":       {false, false, false, true},
		"vendor/a/b/config.php":         {false, false, false, true},
		"usr/lib/python3/a.py":          {false, false, false, true},
		"node_modules/a/test/keys.js":   {},
		"usr/share/doc/a/examples.html": {},
	} {
		for i, text := range []string{weak, strong, key, github} {
			assert.Equal(t, want[i], len(InFile(file, []byte(text))) > 0, "%s: %.30s", file, text)
		}
	}
}

func TestRulesAndNames(t *testing.T) {
	body := strings.Repeat(base62, 4)
	for content, want := range map[string]string{
		"A=1\nDB_PASSWORD=hunter22":                              "credential-name DB_PASSWORD 2",
		"URL=pg://u:hunter22@db":                                 "password-in-url URL 1",
		"GH_TOKEN=" + github:                                     "github-token GH_TOKEN 1",
		"a dop_v1_" + hex32 + hex32:                              "digitalocean-pat  1",
		"A=hf_" + strings.Repeat("qZxKvJwB", 4) + "Tr":           "huggingface-access-token A 1",
		"A=redis-cli -a hunter22":                                "password-in-command redis-cli 1",
		`"PrivateKey": "MII` + body + `"`:                        "private-key PrivateKey 1",
		"TLS_SECRET=LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0t" + body: "private-key TLS_SECRET 1",
		"\n-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A\n\n" + body: "private-key  2",
		`"private_key": "-----BEGIN PRIVATE KEY-----\n` + body + `\n"`:                                   "private-key private_key 1",
		"CA=LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0t" + body:                                                 "",
		"A=" + body + "AIza" + body:                                                                      "",
		"A=ghp_" + strings.Repeat("x", 36):                                                               "",
	} {
		var got []string
		for _, hit := range InFile(".env", []byte(content)) {
			got = append(got, fmt.Sprintf("%s %s %d", hit.Rule, hit.Name, hit.Line))
		}
		assert.Equal(t, want, strings.Join(got, ";"), content)
	}
}

func TestEveryOccurrenceIsAHit(t *testing.T) {
	assert.Len(t, InFile("a.log", []byte(strings.Repeat(github+" password=hunter22\n", 1000))), 2000)
}

func TestVariables(t *testing.T) {
	for entry, want := range map[string]string{
		"DB_PASSWORD=hunter22": ByName, "PGPASSWORD=hunter22": ByName, "SMTP_PASS=hunter22": ByName, "APP_KEY=base64:abc/def": ByName,
		"AWS_SECRET_ACCESS_KEY=/Wx9k+Zq1": ByName, "JWT_SECRET=$ecret!9x": ByName, "PIN_PASSWORD=83927461": ByName, "apiKey=hunter22": ByName, "REDIS_AUTH=myredissecret": ByName,
		"ANY=" + github: "github-token", "DATABASE_URL=postgres://shop:hunter22@db/shop": inURL, "R=redis://:hunter22@cache": inURL,

		"POSTGRES_PASSWORD=postgres": "weak", "DB_PASSWORD=abc": "weak", "APP_KEY=abc": "weak",

		"DB_PASSWORD=": "", "DB_PASSWORD=BULKHEAD_SECRET_DB_PASSWORD.ref": "", "U=pg://shop:BULKHEAD_SECRET_A.ref@db": "", "U=pg://shop:${PW}@db": "",
		"DB_PASSWORD_FILE=db.txt": "", "TLS_KEY=/certs/tls.key": "", "MYSQL_ALLOW_EMPTY_PASSWORD=yes": "", "TOKEN_TTL=3600000": "", "PWD=/Srv": "",
		"GPG_KEY=A035C8C19219BA82": "", "STRIPE_PUBLIC_KEY=pk_live_123": "", "KEYCLOAK_ADMIN=operator": "", "U=http://host:8080/a@b": "", "MAX_TOKENS=100000": "",
		"PASSWORD_HASHER=argon2": "", "SMTP_AUTH=plaintext": "",
	} {
		name, value, _ := strings.Cut(entry, "=")
		got := ""
		if hits := InVariable(name, value); len(hits) > 0 {
			got = hits[0].Rule
			assert.True(t, IsCredential(name, value), entry)
		} else if IsCredential(name, value) {
			got = "weak"
		}
		assert.Equal(t, want, got, entry)
	}
}

func TestArgs(t *testing.T) {
	for want, commands := range map[string][][]string{
		"a b;c'9x": {
			{"redis-server", "--requirepass", "a b;c'9x"}, {"app", "--db-password=a b;c'9x"}, {"/usr/bin/mysql", "-pa b;c'9x", "shop"}, {"redis-cli", "-a", "a b;c'9x", "ping"},
		},
		"hunter22": {{"sh", "-c", "exec redis-server --requirepass hunter22 --save 1"}, {"sh", "-c", "mysqladmin -phunter22 ping"}, {"app", "pg://a:hunter22@db"}, {"env", "PGPASSWORD=hunter22", "psql"}},
		"":         {nil, {"redis-server", "--requirepass", "--port123"}, {"app", "--password-file", "secret12"}, {"ls", "-a", "folder12"}, {"sh", "-c", `redis-cli -a "$PASSWORD_1"`}},
	} {
		for _, args := range commands {
			var got []string
			for _, hit := range InArgs(args) {
				got = append(got, strings.Join(args, " ")[hit.Offset:hit.end()])
			}
			assert.Equal(t, want, strings.Join(got, "|"), "%q", args)
		}
	}
}

func TestIsDistinctive(t *testing.T) {
	for _, value := range []string{hex32, base62, uuid, salad, "x7Kq2mPz", "Summer2024!", "CANARYpy83jd72k", "correct-horse-battery-staple"} {
		assert.True(t, IsDistinctive(value), value)
	}
	for _, value := range []string{"", "postgres", "wordpress", "changeme123", "nextcloud", "shop_db_1", "minioadmin", "MyPassword123", "12345678", "0123456789abcdef", "aes-256-cbc", "Administrator", strings.Repeat("0", 64)} {
		assert.False(t, IsDistinctive(value), value)
	}
}

// A generated key must rarely slip through (2 in 1,000 at most) because it happens to look like a word, a template or a path.
func TestLongGeneratedKeysAreFound(t *testing.T) {
	const lower, django = "abcdefghijklmnopqrstuvwxyz", "abcdefghijklmnopqrstuvwxyz0123456789!@#$%^&*(-_=+)"
	source := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct {
		file, format, alphabet string
		length                 int
	}{
		{".env", "DB_PASSWORD=%s", alphanumerics, 12}, {".env", "DB_PASSWORD=%s", lower, 16}, {".env", "API_KEY=%s", alphanumerics + "+/", 43},
		{".env", "DB_PASSWORD='%s'", alphanumerics + "!@#$%^&*()-_=+[]{}<>?", 20},
		{"a.js", `token = "%s"`, "0123456789abcdef", 32}, {"a.js", `token = "%s"`, alphanumerics, 32}, {"a.js", `token = "%s"`, alphanumerics + "-_", 43},
		{"settings.py", "SECRET_KEY = '%s'", django, 50}, {"wp-config.php", "define('AUTH_KEY', '%s');", alphanumerics + "!@#$%^&*()-_ []{}<>~`+=,.;:/?|", 64},
	} {
		var missed []string
		for range 2000 {
			value := make([]byte, c.length)
			for i := range value {
				value[i] = c.alphabet[source.IntN(len(c.alphabet))]
			}
			if hits := InFile(c.file, fmt.Appendf(nil, c.format, value)); len(hits) != 1 || hits[0].Value != string(value) {
				missed = append(missed, string(value))
			}
		}
		assert.LessOrEqual(t, len(missed), 4, "%s: %q", c.format, missed)
	}
}

func TestLibraryRulesCompile(t *testing.T) {
	forms := libraryForms()
	assert.Greater(t, len(forms), 200)
	for _, f := range forms {
		assert.NotPanics(t, func() { f.pattern() }, f.rule)
	}
}

var fileNames = []string{".env", "a.sh", "a.js", "a.conf", "a.log", "password.txt", ".pgpass", ""}

// Hits are in order, do not overlap, and say truly where they are.
func FuzzInFile(f *testing.F) {
	for _, seed := range []string{"password='hunter22'", `["mysql", "-p\"a`, "<password>${A:-b", "://a:b@c " + github, "ENV PASSWORD \\", `"token":\"`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, file := range fileNames {
			end := 0
			for _, hit := range InFile(file, content) {
				require.GreaterOrEqual(t, hit.Offset, end)
				end = hit.end()
				require.NotEmpty(t, hit.Value)
				require.Equal(t, string(content[hit.Offset:end]), hit.Value)
			}
		}
		InArgs(strings.Split(string(content), " "))
	})
}

// BenchmarkHostile repeats text that makes a rule look ahead. The rate must not fall as the size grows.
func BenchmarkHostile(b *testing.B) {
	for _, unit := range []string{
		"pass=", "pass=\"", "\npass=${A:-", "'pass':", "mysql ", "mysql -p", "--pass ", "://a:", "://", "-----BEGIN PRIVATE KEY-----A: ", "-tss_1", "eyJhaaaaaaaaaaaaaaa.", "<pass>", "Bearer ",
		" on ~", "identified by '", "pass '", "\"pass\" ", "hooks.slack.com/services/T", "pass=\\\"", "curl 'a ", `"pass">`, base62 + "AIza",
	} {
		for _, size := range []int{1 << 14, 1 << 17} {
			content := slices.Repeat([]byte(unit), size/len(unit))
			b.Run(fmt.Sprintf("%q/%d", unit, size), func(b *testing.B) {
				b.SetBytes(int64(len(content) * len(fileNames)))
				for b.Loop() {
					for _, file := range fileNames {
						InFile(file, content)
					}
				}
			})
		}
	}
}
