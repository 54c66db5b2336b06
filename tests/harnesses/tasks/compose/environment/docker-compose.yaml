services:
  main:
    depends_on: [web]
  web:
    image: registry.example.com:5000/shell
    command: [sh, -c, "mkdir /site && echo 7 > /site/index.html && exec httpd -f -h /site"]
