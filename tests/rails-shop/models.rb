# A multi-tenant shop, modelled as it would be for one server.

class ApplicationRecord < ActiveRecord::Base
  self.abstract_class = true
end

class Plan < ApplicationRecord
  has_many :tenants
  has_many :orders, through: :tenants
end

class Tenant < ApplicationRecord
  belongs_to :plan
  has_many :customers
  has_many :products
  has_many :orders
end

class Customer < ApplicationRecord
  belongs_to :tenant, touch: true
  belongs_to :referrer, class_name: "Customer"
  belongs_to :favourite, class_name: "Product"
  has_many :referrals, class_name: "Customer", foreign_key: :referrer_id
  has_many :orders, dependent: :destroy
  has_many :reviews, foreign_key: :author_id
  has_many :wishes
  has_many :wanted, through: :wishes, source: :product
  validates :email, uniqueness: { case_sensitive: false }
end

class Product < ApplicationRecord
  belongs_to :tenant
  has_many :order_lines
  has_many :reviews
  has_one :banner
  has_one :sale
end

class Order < ApplicationRecord
  enum status: %w[open paid shipped void].index_with(&:itself)
  belongs_to :tenant
  belongs_to :customer, counter_cache: true
  has_many :lines, class_name: "OrderLine", dependent: :delete_all
  has_many :products, through: :lines
  has_many :tasks, as: :subject
  accepts_nested_attributes_for :lines
end

class OrderLine < ApplicationRecord
  belongs_to :tenant
  belongs_to :order
  belongs_to :product
end

# Belongs to the product's tenant. Any tenant's customer may write it.
class Review < ApplicationRecord
  belongs_to :tenant
  belongs_to :product
  belongs_to :author, class_name: "Customer"
end

# Any customer may wish for any tenant's product.
class Wish < ApplicationRecord
  belongs_to :customer
  belongs_to :product
end

# An advertisement on the front page, which all tenants share.
class Banner < ApplicationRecord
  belongs_to :product
end

class Task < ApplicationRecord
  belongs_to :tenant
  belongs_to :subject, polymorphic: true
  scope :waiting, -> { where(worker: nil).order(:id).lock("FOR UPDATE SKIP LOCKED") }
end

# A view.
class Sale < ApplicationRecord
  self.primary_key = :product_id
  belongs_to :product
end
