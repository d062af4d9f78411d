<?xml version="1.0"?>
<!-- Where Avahi runs, bothy leaves mDNS to it. Keep the port the same as in /etc/default/bothy. -->
<service-group>
  <name replace-wildcards="yes">%h</name>
  <service>
    <type>_https._tcp</type>
    <port>443</port>
    <txt-record>path=/</txt-record>
  </service>
</service-group>
