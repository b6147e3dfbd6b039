"""Made-up secrets in the forms in which people paste them, filled from a seed so that no key stands in this file.

A field such as `<a40>` is 40 random characters of the alphabet `a`. `<strong>` is a password as a password manager
makes it, and `<human>` one as a person does. The scan was tuned on `TUNING`. `HELD_OUT` was fixed before that.
"""

import random
import re
import string
import uuid

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "b": string.ascii_letters + string.digits + "+/",
    "u": string.ascii_letters + string.digits + "-_",
    "l": string.ascii_lowercase + string.digits,
    "U": string.ascii_uppercase + "234567",
    "h": "0123456789abcdef",
    "d": string.digits,
}
WORDS = ["Marmot", "Quince", "Harbor", "Violet", "Tundra", "Pepper", "Falcon", "Walnut", "Glacier", "Juniper"]

TUNING = """
export OPENAI_API_KEY=sk-proj-<u120>
client = Anthropic(api_key="sk-ant-api03-<u93>AA")
Use the token ghp_<a36> to clone.
aws_access_key_id = AKIA<U16>
aws_secret_access_key = <b40>
curl -H "Authorization: Bearer <a48>" https://api.acme.io/v1/items
postgres://app:<a18>@db.prod.acme.io:5432/app
DB_PASSWORD=<strong>
password: <human>
"client_secret": "<u40>"
mysql --password=<human> -u root
SLACK=xoxb-<d12>-<d13>-<a24>
https://api.acme.io/v2/search?q=x&key=<a32>
The API key is `<h32>`.
token = "<uuid>"
-----BEGIN RSA PRIVATE <>KEY-----\\n<b64>\\n<b64>
const SIGNING_KEY = '<h64>';
| API token | <a40> |
curl -u deploy:<a20> https://ci.acme.io/job
Server=db;User Id=sa;Pwd=<strong>;
Authorization: Basic <b38>==
login("ops", "<strong>")  # the admin's password
Paste <a44> into the box.
eyJhbGciOiJIUzI1NiJ9.eyJ<u61>.<u43>
""".strip().split("\n")

HELD_OUT = """
OPENAI_API_KEY="sk-svcacct-<u100>"
llm = ChatOpenAI(openai_api_key="sk-<a20>T3BlbkFJ<a20>")
  -H "x-api-key: sk-ant-admin01-<u80>" \\
OpenRouter: sk-or-v1-<h64>
groq = Groq(api_key='gsk_<a52>')
export REPLICATE_API_TOKEN=r8_<a37>
huggingface-cli login --token hf_<a34>
Our Perplexity key, pplx-<a48>, is shared by the team.
XAI_KEY: xai-<a80>
genai.configure(api_key="AIzaSy<u33>")
wandb login <h40>
LANGCHAIN_API_KEY=lsv2_pt_<h32>_<h10>
pc = Pinecone("pcsk_<a6>_<a62>")
TAVILY=tvly-<a32>
co = cohere.Client("<a40>")
"xi-api-key": "sk_<h48>",
git clone https://github_pat_<a22>_<a59>@github.com/acme/app.git
echo gho_<a36> | gh auth login --with-token
git remote set-url origin https://oauth2:glpat-<u20>@gitlab.com/acme/app.git
//registry.acme.io/:_authToken=npm_<a36>
twine upload -u __token__ -p pypi-AgEIcHlwaS5vcmc<u120> dist/*
docker login -u acme -p dckr_pat_<u27>
cargo login cio<a32>
:rubygems_api_key: rubygems_<h48>
dotnet nuget push app.nupkg -k oy2<l43>
"AccessKeyId": "ASIA<U16>",
s3 = boto3.client("s3", aws_secret_access_key="<b40>")
set AWS_SESSION_TOKEN=IQoJb3JpZ2luX2Vj<b200>
DefaultEndpointsProtocol=https;AccountName=acme;AccountKey=<b86>==;EndpointSuffix=core.windows.net
https://acme.blob.core.windows.net/data/a.csv?sv=2024-11-04&sp=r&sig=<a43>%3D
Endpoint=sb://acme.servicebus.windows.net/;SharedAccessKeyName=Root;SharedAccessKey=<b43>=
az login --service-principal -u app -p <a3>8Q~<u34> --tenant acme
Ocp-Apim-Subscription-Key: <h32>
"private_key": "-----BEGIN PRIVATE <>KEY-----\\\\nMIIEvQ<b58>\\\\n<b64>\\\\n"
GOOGLE_CLIENT_SECRET=GOCSPX-<u28>
"refresh_token": "1//0g<u98>"
Send ya29.<u140> with each request.
doctl auth init -t dop_v1_<h64>
CLOUDFLARE_API_TOKEN = "<u40>"
heroku config:set HEROKU_API_KEY=<uuid>
vercel deploy --prod --token <a24>
vault login hvs.<u90>
DOPPLER_TOKEN='dp.st.prd.<a43>'
databricks: {host: acme, token: dapi<h32>}
stripe.api_key = "sk_live_<a99>"
const endpointSecret = "whsec_<a32>";
X-Shopify-Access-Token: shpat_<h32>
Square access: EAAA<u60>
client = Client(account_sid, auth_token="<h32>")
sg = SendGridAPIClient('SG.<u22>.<u43>')
curl -s --user 'api:key-<h32>' https://api.mailgun.net/v3/acme/messages
Mailchimp key: <h32>-us14
const resend = new Resend('re_<a8>_<a24>');
Post to https://hooks.slack.com/services/T<U10>/B<U10>/<a24>
app = App(token="xoxp-<d12>-<d12>-<d13>-<h32>")
SLACK_APP_TOKEN=xapp-1-A<U10>-<d13>-<h64>
WEBHOOK = "https://discord.com/api/webhooks/<d19>/<u68>"
bot.run("MT<a24>.<u6>.<u38>")
curl https://api.telegram.org/bot<d10>:AA<u33>/sendMessage
notion = Client(auth="ntn_<d11><a35>")
Authorization: lin_api_<a40>
AIRTABLE_PAT=pat<a14>.<h64>
JIRA_API_TOKEN=ATATT3xFfGF0<u170>=<h8>
X-Figma-Token: figd_<u40>
-H "DD-API-KEY: <h32>"
license_key: <h36>NRAL
SENTRY_AUTH_TOKEN=sntryu_<h64>
Grafana service account: glsa_<a32>_<h8>
createClient(url, "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJpc3Mi<u140>.<u43>")
https://api.openweathermap.org/data/2.5/weather?q=Oslo&appid=<h32>
https://graph.facebook.com/me?access_token=EAAG<a150>
mongodb+srv://reporting:<a16>@cluster0.<l5>.mongodb.net/prod
REDIS_URL=rediss://:<a32>@cache.acme.io:6380
amqps://worker:<human>@mq.acme.io/jobs
jdbc:mysql://10.2.0.14:3306/shop?user=shop&password=<a14>
PGPASSWORD='<strong>' psql -h db.acme.io -U admin
mysql -h db.acme.io -u root -p<a14> shop
sshpass -p '<human>' ssh deploy@10.2.0.9
machine api.acme.io login deploy password <a20>
      POSTGRES_PASSWORD: <a24>
spring.datasource.password=<human>
<password><a18></password>
CREATE USER report IDENTIFIED BY '<strong>';
$pw = ConvertTo-SecureString "<strong>" -AsPlainText -Force
Log in as admin with the password <human>
**Password:** `<strong>`
SMTP_PASS=<a16>
requests.get(url, auth=("svc-report", "<a22>"))
SECRET_KEY = 'django-insecure-<l24>#<l10>(<l14>'
JWT_SECRET: <b43>=
ENCRYPTION_KEY=<h64>
f = Fernet(b"<u43>=")
os.environ["SERPER_API_KEY"] = "<h40>"
const key = process.env.MAPS_KEY || "<a32>";
apiKey := "<a36>"
Cookie: sessionid=<l32>
passphrase = "<human>"
-----BEGIN OPENSSH PRIVATE <>KEY-----\\nb3BlbnNzaC1rZXktdjE<b51>\\n<b70>
AGE-SECRET-KEY-1<U58>
PRIVATE_KEY=0x<h64>
""".strip().split("\n")


def fill(form: str, rng: random.Random) -> str:
    def value(field: re.Match[str]) -> str:
        name = field[1]
        if name == "uuid":
            return str(uuid.UUID(int=rng.getrandbits(128), version=4))
        if name == "strong":
            return "".join(rng.choices(ALPHABETS["a"] + "!@#$%^&*", k=16))
        if name == "human":
            return "".join(rng.sample(WORDS, 2)) + str(rng.randrange(10, 2030)) + rng.choice(["", "!"])
        return "".join(rng.choices(ALPHABETS[name[0]], k=int(name[1:]))) if name else ""

    text = re.sub(r"(?<!\\)\\n", "\n", form).replace("\\\\n", "\\n")
    return re.sub(r"<([abulUhd]\d+|uuid|strong|human|)>", value, text)
